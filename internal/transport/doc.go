// Package transport connects the ranks of a group, moves their bytes, and finds out which one failed.
//
// A [Node] is one rank's listeners. Nodes learn each other's [Endpoint] through rank 0, and then build a [Mesh] for
// each group. In a mesh every pair of ranks has two connections:
//
//   - A link carries collectives, through shared memory on one host and over TCP otherwise. The goroutine that
//     calls a collective drives its links itself, so no hand-over between goroutines adds to the latency.
//   - A control connection is served by two goroutines, so that it works whatever the rank is doing. It carries
//     point-to-point messages, notices of failure, and queries about progress.
//
// In the order of a job's life, the files are:
//
//	node.go, handshake.go   listening, dialing, and proving that both ends belong to the job
//	rendezvous.go           collecting the endpoints of all ranks at rank 0
//	connect.go              making the two connections of each pair
//	step.go, wait.go        running one step of a collective; spinning, yielding and sleeping
//	shm.go, socket.go       the two kinds of link
//	frame.go, control.go    the control connection
//	message.go, mailbox.go  point-to-point messages, and their matching
//	failure.go, stall.go    breaking the mesh on every rank, and naming the rank at fault
package transport
