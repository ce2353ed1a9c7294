// Stands in for the CUDA runtime: passes each call to Fencepost, and does as it is told until the
// call returns. The other half is process.py. RUNTIME_CALLS(X) lists X(number, name) for each call.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

typedef uint64_t word;
enum { RETURN, READ, WRITE, MEASURE, SHARE, CALL_BACK, LOCATE };
enum { NOT_PERMITTED = 800 };

static int channel = -1, memory = -1;
static pthread_mutex_t turn = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void give_up(const char *reason) {
  fprintf(stderr, "fencepost: %s\n", reason);
  _exit(EXIT_FAILURE);
}

static void disconnect(void) {
  close(channel);
  channel = -1;
}

__attribute__((constructor)) static void connect_to_fencepost(void) {
  const char *descriptors = getenv("FENCEPOST_DESCRIPTORS");
  if (!descriptors || sscanf(descriptors, "%d %d", &channel, &memory) != 2) return;
  unsetenv("FENCEPOST_DESCRIPTORS");
  fcntl(channel, F_SETFD, FD_CLOEXEC);
  fcntl(memory, F_SETFD, FD_CLOEXEC);
  pthread_atfork(NULL, NULL, disconnect);
}

static void transfer(int is_sending, void *start, word size) {
  for (char *next = start, *end = next + size; next < end;) {
    ssize_t done = is_sending ? send(channel, next, end - next, MSG_NOSIGNAL)
                              : recv(channel, next, end - next, 0);
    if (done > 0) next += done;
    else if (done < 0 && errno == EFAULT) give_up("a runtime call was given a bad host pointer");
    else if (done == 0 || errno != EINTR) give_up("the program lost its simulated GPU");
  }
}

static void answer(word value) { transfer(1, &value, sizeof value); }

static void *locate(word number);

static word obey(void) {
  for (;;) {
    struct { word order; void *address; word a, b, c; } request;
    transfer(0, &request, sizeof request);
    switch (request.order) {
      case RETURN: return request.a;
      case READ: transfer(1, request.address, request.a); break;
      case WRITE: transfer(0, request.address, request.a); break;
      case MEASURE: answer(strlen(request.address)); break;
      case LOCATE: answer((word)locate(request.a)); break;
      case SHARE:
        answer(mmap(request.address, request.a, PROT_READ | PROT_WRITE, MAP_SHARED, memory,
                    request.b) == request.address);
        break;
      case CALL_BACK:
        ((void (*)(word, word, word))request.address)(request.a, request.b, request.c);
        answer(0);
        break;
    }
  }
}

static word forward(word *call, word size) {
  if (channel < 0) give_up("only the program's first process can use the simulated GPU");
  fflush(stdout);  // so that what kernels print comes in its place
  if (pthread_mutex_lock(&turn)) return NOT_PERMITTED;  // inside a host callback
  transfer(1, call, size);
  word result = obey();
  pthread_mutex_unlock(&turn);
  return result;
}

// No call that we carry out takes a float, so its arguments fill a prefix of these sixteen words.
#define DEFINE(number, name)                                                                      \
  word name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j,       \
            word k, word l, word m, word n, word o, word p) {                                     \
    word call[] = {number, (word)pthread_self(), a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}; \
    return forward(call, sizeof call);                                                            \
  }
RUNTIME_CALLS(DEFINE)

#define ADDRESS(number, name) name,
static void *locate(word number) { return (void *[]){RUNTIME_CALLS(ADDRESS)}[number]; }
