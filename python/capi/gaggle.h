// The types of the C interface. Its functions are in exports.go.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

// A handle names a group or a work, until gaggle_free. It is never 0.
typedef int64_t gaggle_handle;

enum {
  GAGGLE_BARRIER, GAGGLE_ALL_REDUCE, GAGGLE_REDUCE, GAGGLE_BROADCAST, GAGGLE_ALL_GATHER, GAGGLE_GATHER,
  GAGGLE_SCATTER, GAGGLE_REDUCE_SCATTER, GAGGLE_ALL_TO_ALL, GAGGLE_WEIGHTED_AVERAGE, GAGGLE_SEND, GAGGLE_RECV,
  GAGGLE_BROADCAST_ARRAY, GAGGLE_SCATTER_ROWS, GAGGLE_GATHER_ROWS
};

typedef struct {
  void *data;
  int64_t length;  // in elements
} gaggle_piece;

// A request is followed in memory by its pieces: those that it writes, and then those that it only reads.
typedef struct {
  int64_t call, dtype, op;  // the last two are numbered as tensor.DType and dist.Op are
  int64_t rank, tag;        // of the root or the peer
  double weight;
  int64_t writes, reads;
} gaggle_request;

enum { GAGGLE_RUNNING, GAGGLE_DONE, GAGGLE_FAILED, GAGGLE_STORE_GET, GAGGLE_STORE_SET };

// What a result points to belongs to its work.
typedef struct {
  char *text;           // why it failed, or a key of the caller's store
  gaggle_handle group;  // that it made
  int64_t rank, size;   // in that group; or the sender of a message
  int64_t dtype, dims;  // of the array that it made, or of the value to store
  int64_t *shape;
  void *data;
} gaggle_result;

// A poll is called now and then on a thread that waits, and returns 1 to give up.
typedef int (*gaggle_poll)(void);

static inline int gaggle_ask(gaggle_poll poll) { return poll(); }
static inline uintptr_t gaggle_thread(void) { return (uintptr_t)pthread_self(); }
static inline char **gaggle_environ(void) {
  extern char **environ;
  return environ;
}
