// Who may work on an object of the core, and who holds the GIL meanwhile.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "bindings.hpp"

namespace flybots::bindings {

/// Releases the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil() { release(); }
  ~WithoutGil() { take(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  /// Lets Ctrl-C through during long work. One of these must be alive.
  static void poll_signals() {
    take();
    const std::exception_ptr error =
        PyErr_CheckSignals() == 0 ? nullptr : std::make_exception_ptr(py::error_already_set());
    release();
    if (error) std::rethrow_exception(error);
  }

 private:
  static void release() { state = PyEval_SaveThread(); }

  static void take() {
    try {
      PyEval_RestoreThread(state);
    } catch (...) {
      // Python is exiting, and has begun to unwind this daemon thread. A destructor cannot let that
      // pass.
      while (true) pause();
    }
  }

  static inline thread_local PyThreadState* state = nullptr;
};

/// Lets Python threads call one object in turn. No thread waits for it while holding the GIL. A
/// fork waits for every turn to end, so that the child gets each object whole and free.
class Exclusive {
 public:
  Exclusive() {
    std::erase_if(all(), std::mem_fn(&std::weak_ptr<Mutex>::expired));
    all().push_back(mutex_);
  }

  /// Releases the GIL for the work, unless that would take longer than a `brief` piece of it.
  template <class Work>
  auto run(const Work& work, bool brief = false) {
    if (brief) {
      if (const std::unique_lock turn(*mutex_, std::try_to_lock); turn) return work();
    }
    const WithoutGil released;
    const std::scoped_lock turn(*mutex_);
    return work();
  }

  /// One turn for several calls.
  void begin() { lock(*mutex_); }
  void end() { mutex_->unlock(); }

  static void guard_forks() {
    static std::vector<std::shared_ptr<Mutex>> held;
    const auto before = [] {
      std::vector<std::shared_ptr<Mutex>> taken;
      for (const std::weak_ptr<Mutex>& one : std::vector(all())) {
        if (const std::shared_ptr<Mutex> mutex = one.lock()) lock(*taken.emplace_back(mutex));
      }
      held = std::move(taken);
    };
    const auto in_parent = [] {
      for (const std::shared_ptr<Mutex>& mutex : std::exchange(held, {})) mutex->unlock();
    };
    const auto in_child = [] {  // whose thread is not the one that owns them
      for (const std::shared_ptr<Mutex>& mutex : std::exchange(held, {}))
        std::construct_at(mutex.get());
    };
    py::module_::import("os").attr("register_at_fork")(
        py::arg("before") = py::cpp_function(before),
        py::arg("after_in_parent") = py::cpp_function(in_parent),
        py::arg("after_in_child") = py::cpp_function(in_child));
  }

 private:
  using Mutex = std::recursive_mutex;

  /// The GIL guards it.
  static std::vector<std::weak_ptr<Mutex>>& all() {
    static std::vector<std::weak_ptr<Mutex>> mutexes;
    return mutexes;
  }

  static void lock(Mutex& mutex) {
    if (mutex.try_lock()) return;
    const WithoutGil released;
    mutex.lock();
  }

  std::shared_ptr<Mutex> mutex_ = std::make_shared<Mutex>();
};

}  // namespace flybots::bindings
