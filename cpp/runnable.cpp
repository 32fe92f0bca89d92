// Prints the backends that this CPU can run, as a CMake list. The build runs it while configuring.
#include <cstdio>

#include "flybots/api/backends.cpp"

int main() {
  for (const std::string& name : flybots::runnable_backends()) std::printf("%s;", name.c_str());
}
