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

// Every connection between ranks opens with a handshake, in which each end proves that it knows the job's secret:
//
//	listener  a greeting: magic, its node's id, and a random challenge
//	dialer    a hello: a random challenge and a connKey; then its proof
//	listener  its proof, or zeros to refuse
//
// A proof is an HMAC of the speaker's role, the greeting and the hello. The challenges keep it from being replayed,
// and the role from being echoed. The listener speaks first, so a dialer with a stale address sends nothing to
// whatever listens there instead. What follows the handshake is neither encrypted nor signed.

// magic ends with the version of everything that ranks say to each other.
const magic = "gaggle\x00\x02"

const (
	challengeSize = idSize
	connKeySize   = idSize + 4 + 1
	greetingSize  = len(magic) + idSize + challengeSize
	helloSize     = challengeSize + connKeySize
	proofSize     = sha256.Size
)

var (
	errWrongNode   = errors.New("something else listens at its address")
	errWrongSecret = errors.New("it has another GAGGLE_TOKEN")
)

// A connKind is the use to which a connection will be put. The values cross the wire.
type connKind uint8

const (
	connRendezvous connKind = iota
	connControl
	connLink
)

// A connKey tells the listener which of the connections that it expects this one is.
// For connRendezvous, the other fields are zero.
type connKey struct {
	group id
	rank  uint32 // the dialer's, in that group
	kind  connKind
}

// append appends k's encoding to b.
func (k connKey) append(b []byte) []byte {
	b = append(b, k.group[:]...)
	b = binary.LittleEndian.AppendUint32(b, k.rank)
	return append(b, byte(k.kind))
}

func parseConnKey(b [connKeySize]byte) connKey {
	return connKey{
		group: id(b[:idSize]),
		rank:  binary.LittleEndian.Uint32(b[idSize:]),
		kind:  connKind(b[idSize+4]),
	}
}

// A secret is the HMAC key that the ranks of a job share.
type secret [sha256.Size]byte

// newSecret hashes the job's name and token. The name's length comes first, so that no two pairs hash the same bytes.
func newSecret(job, token string) secret {
	b := binary.AppendUvarint(nil, uint64(len(job)))
	b = append(b, job+token...)
	return sha256.Sum256(b)
}

func (s secret) proof(role string, greeting, hello []byte) []byte {
	h := hmac.New(sha256.New, s[:])
	h.Write(slices.Concat([]byte(role), greeting, hello))
	return h.Sum(nil)
}

// listenerHandshake is the listener's half. self is its node's id. It returns the key that the dialer gave.
func (s secret) listenerHandshake(conn io.ReadWriter, self id) (connKey, error) {
	challenge := randomID()
	greeting := slices.Concat([]byte(magic), self[:], challenge[:])
	if _, err := conn.Write(greeting); err != nil {
		return connKey{}, err
	}

	b := make([]byte, helloSize+proofSize)
	if _, err := io.ReadFull(conn, b); err != nil {
		return connKey{}, err
	}
	hello, proof := b[:helloSize], b[helloSize:]
	if !hmac.Equal(proof, s.proof("dialer", greeting, hello)) {
		_, _ = conn.Write(make([]byte, proofSize))
		return connKey{}, errWrongSecret
	}

	if _, err := conn.Write(s.proof("listener", greeting, hello)); err != nil {
		return connKey{}, err
	}
	return parseConnKey([connKeySize]byte(hello[challengeSize:])), nil
}

// dialerHandshake is the dialer's half. node is the id of the node that it means to reach.
func (s secret) dialerHandshake(conn io.ReadWriter, node id, key connKey) error {
	greeting := make([]byte, greetingSize)
	if _, err := io.ReadFull(conn, greeting); err != nil {
		return err
	}
	expected := append([]byte(magic), node[:]...)
	if !bytes.HasPrefix(greeting, expected) {
		return errWrongNode
	}

	challenge := randomID()
	hello := key.append(challenge[:])
	ownProof := s.proof("dialer", greeting, hello)
	if _, err := conn.Write(slices.Concat(hello, ownProof)); err != nil {
		return err
	}

	proof := make([]byte, proofSize)
	if _, err := io.ReadFull(conn, proof); err != nil {
		return err
	}
	if !hmac.Equal(proof, s.proof("listener", greeting, hello)) {
		return errWrongSecret
	}
	return nil
}
