// Preloaded into Betaflight's simulator build, this puts it on a clock that the caller advances.
//
// The firmware gets one thread. Its worker threads are loops round `select` that keep nothing on
// their stacks, so each is called when it has work, and left by `longjmp` when it would wait.
// Standard input is a packet socket, which carries one request and one reply for each step.
#define _GNU_SOURCE
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum { kMspPort = 5761, kMotorPort = 9002, kCallersSocket = 0 };
enum Worker { kSerial, kSensors, kUnusedSticks, kWorkers };  // in the order of their creation

static struct {
  double seconds;
  double sensors[18];
  char serial[1024];  // less than the firmware's receive buffer
} request;

static struct {
  double motors[4];  // their means over the step
  char serial[1 << 16];
} reply;

static int64_t now, deadline;  // ns
static void* (*workers[kWorkers])(void*);
static enum Worker running;
static jmp_buf main_loop;

static int has_new_sensors, motor_updates;
static int client = -1;                     // our end of the firmware's MSP port
static ssize_t to_firmware, from_firmware;  // the bytes that are still in that connection

static void require(int holds, const char* what) {
  if (holds) return;
  perror(what);
  _exit(1);
}

static void run(enum Worker worker) {
  running = worker;
  if (!_setjmp(main_loop)) workers[worker](NULL);
}

static void connect_client(void) {
  client = socket(AF_INET, SOCK_STREAM, 0);
  struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};  // down in a new namespace
  require(ioctl(client, SIOCSIFFLAGS, &loopback) == 0, "bringing up the loopback interface");
  setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  const struct sockaddr_in port = {AF_INET, htons(kMspPort), {htonl(INADDR_LOOPBACK)}};
  require(connect(client, (const struct sockaddr*)&port, sizeof port) == 0, "connecting to MSP");
}

static void finish_step(void) {
  run(kSerial);
  ssize_t size = 0;
  while (size < from_firmware) {
    const ssize_t part = read(client, reply.serial + size, sizeof reply.serial - size);
    require(part > 0, "reading from MSP");
    size += part;
  }
  from_firmware = 0;
  for (int i = 0; i < 4 && motor_updates > 0; ++i) reply.motors[i] /= motor_updates;
  if (write(kCallersSocket, &reply, sizeof reply.motors + size) < 0) _exit(0);
}

static void start_step(void) {
  const ssize_t size = read(kCallersSocket, &request, sizeof request);
  if (size <= 0) _exit(0);  // the caller has gone
  deadline += (int64_t)(request.seconds * 1e9 + 0.5);
  memset(reply.motors, 0, sizeof reply.motors);
  motor_updates = 0;
  has_new_sensors = 1;
  run(kSensors);

  to_firmware = size - (ssize_t)offsetof(typeof(request), serial);
  if (to_firmware == 0) return;
  if (client < 0) connect_client();
  require(write(client, request.serial, to_firmware) == to_firmware, "writing to MSP");
  run(kSerial);
}

// Time.

int nanosleep(const struct timespec* duration, struct timespec* remaining) {
  now += duration->tv_sec * 1000000000 + duration->tv_nsec;
  while (now >= deadline) {
    if (deadline > 0) finish_step();
    start_step();
  }
  return 0;
}

// Each reading takes time, since the scheduler polls the clock until the gyro is due.
int clock_gettime(clockid_t clock, struct timespec* time) {
  now += 100;
  *time = (struct timespec){now / 1000000000, now % 1000000000};
  return 0;
}

int gettimeofday(struct timeval* time, void* zone) {
  *time = (struct timeval){now / 1000000000, now % 1000000000 / 1000};
  return 0;
}

// Threads.

int pthread_create(pthread_t* id, const pthread_attr_t* how, void* (*start)(void*), void* with) {
  static int count;
  require(count < kWorkers, "an unexpected thread");
  workers[count++] = start;
  return 0;
}

int pthread_join(pthread_t id, void** result) { return 0; }

// A held lock would let only the first PID loop after each sensor packet set the motors.
int pthread_mutex_trylock(pthread_mutex_t* mutex) { return 0; }

int select(int count, fd_set* readable, fd_set* writable, fd_set* failed, struct timeval* limit) {
  if (running == kSensors && has_new_sensors) return 1;
  int has_work = running == kSerial && to_firmware > 0;
  for (int i = 0; running == kSerial && i < count; ++i) has_work |= FD_ISSET(i, writable);
  if (!has_work) _longjmp(main_loop, 1);
  // With no time limit, so that a slow machine cannot move a byte into a later step.
  return syscall(SYS_pselect6, count, readable, writable, failed, NULL, NULL);
}

// The MSP connection is real, and its bytes are only counted.

ssize_t recv(int socket, void* data, size_t size, int flags) {
  const ssize_t done = read(socket, data, size);
  if (done > 0) to_firmware -= done;
  return done;
}

ssize_t send(int socket, const void* data, size_t size, int flags) {
  const ssize_t done = write(socket, data, size);
  if (done > 0) from_firmware += done;
  return done;
}

// The UDP packets of sensors and motors go no further than here.

ssize_t recvfrom(int socket, void* data, size_t size, int flags, __SOCKADDR_ARG from,
                 socklen_t* length) {
  has_new_sensors = 0;
  memcpy(data, request.sensors, sizeof request.sensors);
  return sizeof request.sensors;
}

ssize_t sendto(int socket, const void* data, size_t size, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t length) {
  if (to.__sockaddr_in__->sin_port == htons(kMotorPort)) {
    for (int i = 0; i < 4; ++i) reply.motors[i] += ((const float*)data)[i];
    ++motor_updates;
  }
  return size;
}
