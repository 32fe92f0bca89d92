#pragma once

#include <mutex>

#include "bindings.hpp"

namespace flybots::bindings {

/// Lets Python threads call one object in turn. No thread waits for it while holding the GIL.
class Exclusive {
 public:
  /// Releases the GIL for the work, unless that would take longer than a `brief` piece of it.
  template <class Work>
  auto run(const Work& work, bool brief = false) {
    if (brief) {
      if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) return work();
    }
    const py::gil_scoped_release release;
    const std::scoped_lock lock(mutex_);
    return work();
  }

 private:
  std::mutex mutex_;
};

/// Lets Ctrl-C through during long work.
inline void poll_signals() {
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace flybots::bindings
