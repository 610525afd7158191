package transport

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// Every connection between ranks opens alike:
//
//	listener  magic, its node's id, a challenge
//	dialer    a challenge, a ticket, its proof
//	listener  its proof, or zeros to refuse
//
// A proof is an HMAC of all that came before, keyed by the job's name and token. The listener speaks
// first, so a dialer with a stale address sends nothing to whoever is there now.

// magic ends with the version of everything that ranks say to each other.
const magic = "gaggle\x00\x02"

const (
	greetingSize = len(magic) + 2*len(id{})
	ticketSize   = len(id{}) + 4 + 1
	helloSize    = len(id{}) + ticketSize
)

var (
	errStranger = errors.New("something else listens at its address")
	errRefused  = errors.New("it has another GAGGLE_TOKEN")
)

type purpose uint8

const (
	forEnrolment purpose = iota
	forControl
	forLink
)

// A ticket says what a connection is for.
type ticket struct {
	group   id
	rank    uint32 // of the dialer
	purpose purpose
}

// A secret is what the ranks of a job share.
type secret [sha256.Size]byte

func newSecret(job, token string) secret {
	return sha256.Sum256(append(binary.AppendUvarint(nil, uint64(len(job))), job+token...))
}

func (s secret) proof(role string, greeting, hello []byte) []byte {
	h := hmac.New(sha256.New, s[:])
	h.Write(slices.Concat([]byte(role), greeting, hello))
	return h.Sum(nil)
}

// admit is the listener's half.
func (s secret) admit(conn io.ReadWriter, self id) (ticket, error) {
	challenge := randomID()
	greeting := slices.Concat([]byte(magic), self[:], challenge[:])
	if _, err := conn.Write(greeting); err != nil {
		return ticket{}, err
	}
	b := make([]byte, helloSize+sha256.Size)
	if _, err := io.ReadFull(conn, b); err != nil {
		return ticket{}, err
	}
	hello, proof := b[:helloSize], b[helloSize:]
	if !hmac.Equal(proof, s.proof("dialer", greeting, hello)) {
		_, _ = conn.Write(make([]byte, sha256.Size))
		return ticket{}, errRefused
	}
	_, err := conn.Write(s.proof("listener", greeting, hello))
	t := hello[len(challenge):]
	return ticket{id(t), binary.LittleEndian.Uint32(t[len(id{}):]), purpose(t[ticketSize-1])}, err
}

// introduce is the dialer's half.
func (s secret) introduce(conn io.ReadWriter, node id, t ticket) error {
	greeting := make([]byte, greetingSize)
	if _, err := io.ReadFull(conn, greeting); err != nil {
		return err
	}
	if !bytes.HasPrefix(greeting, append([]byte(magic), node[:]...)) {
		return errStranger
	}
	challenge := randomID()
	hello := append(binary.LittleEndian.AppendUint32(slices.Concat(challenge[:], t.group[:]), t.rank), byte(t.purpose))
	if _, err := conn.Write(slices.Concat(hello, s.proof("dialer", greeting, hello))); err != nil {
		return err
	}
	proof := make([]byte, sha256.Size)
	if _, err := io.ReadFull(conn, proof); err != nil {
		return err
	}
	if !hmac.Equal(proof, s.proof("listener", greeting, hello)) {
		return errRefused
	}
	return nil
}
