// flybots_launcher BACKEND PROGRAM [ARGS...]
//
// A program built for AVX-512 may use it before `main`, so another one has to check the CPU.
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "flybots/api/backends.hpp"

int main(int count, char** arguments) {
  constexpr int kSkipped = 77;
  if (count < 3) {
    std::fputs("usage: flybots_launcher BACKEND PROGRAM [ARGS...]\n", stderr);
    return 2;
  }
  const auto runnable = flybots::runnable_backends();
  if (std::find(runnable.begin(), runnable.end(), arguments[1]) == runnable.end()) {
    std::printf("skipped: this CPU cannot run the %s backend\n", arguments[1]);
    return kSkipped;
  }
  execv(arguments[2], arguments + 2);
  std::perror(arguments[2]);
  return 1;
}
