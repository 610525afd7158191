// The types of the C interface. Its functions are in exports.go.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

// A handle names a group, or a work (a call in the background), until gaggle_free. It is never 0.
typedef int64_t gaggle_handle;

// The calls. gaggle/_library.py repeats these numbers, and the structs below.
enum {
  // For gaggle_run and gaggle_start.
  GAGGLE_BARRIER,
  GAGGLE_ALL_REDUCE,
  GAGGLE_REDUCE,
  GAGGLE_BROADCAST,
  GAGGLE_ALL_GATHER,
  GAGGLE_GATHER,
  GAGGLE_SCATTER,
  GAGGLE_REDUCE_SCATTER,
  GAGGLE_ALL_TO_ALL,
  // For gaggle_run alone.
  GAGGLE_WEIGHTED_AVERAGE,
  // For gaggle_start alone.
  GAGGLE_SEND,
  GAGGLE_RECV,
  // For gaggle_array.
  GAGGLE_BROADCAST_ARRAY,
  GAGGLE_SCATTER_ROWS,
  GAGGLE_GATHER_ROWS
};

// A piece is one of the caller's buffers.
typedef struct {
  void *data;
  int64_t length;  // in elements
} gaggle_piece;

// A request describes a call. It is followed in memory by its pieces: those that the call writes, and then those
// that it only reads.
typedef struct {
  int64_t call;
  int64_t dtype;   // of every piece, numbered as tensor.DType is
  int64_t op;      // of a reduction, numbered as dist.Op is
  int64_t rank;    // of the root, or of the peer in a send or a receive
  int64_t tag;     // of a send or a receive
  double weight;   // this rank's, in a weighted average
  int64_t writes;  // the number of pieces that the call writes
  int64_t reads;   // the number that it only reads
} gaggle_request;

// The states that gaggle_wait returns. The last two ask the caller to use its own store, and to call gaggle_answer.
enum { GAGGLE_RUNNING, GAGGLE_DONE, GAGGLE_FAILED, GAGGLE_STORE_GET, GAGGLE_STORE_SET };

// A result is what gaggle_wait reports. The memory that it points to belongs to the work, and lasts until that is
// freed. In a request to the store, it lasts until gaggle_answer.
typedef struct {
  char *text;           // why the work failed, or the key to get or set
  gaggle_handle group;  // the group that the work formed
  int64_t rank;         // this process's in that group, or the sender of a message that was received
  int64_t size;         // of that group

  // The array that the work made, or the bytes to set.
  int64_t dtype;
  int64_t dims;
  int64_t *shape;
  void *data;
} gaggle_result;

// A poll is called now and then on a thread that waits in gaggle_run, and returns 1 to give up. Python runs its
// signal handlers there.
typedef int (*gaggle_poll)(void);

// These do for the Go code what it cannot do itself: call a function pointer, name a thread, and see C's environment.
static inline int gaggle_ask(gaggle_poll poll) { return poll(); }
static inline uintptr_t gaggle_thread(void) { return (uintptr_t)pthread_self(); }
static inline char **gaggle_environ(void) {
  extern char **environ;
  return environ;
}
