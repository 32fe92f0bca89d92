#include "flybots/support/parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace flybots {
namespace {

using Work = std::function<void(std::size_t, std::size_t)>;

thread_local int own_index = 0;

/// A settled drone's rates decay into denormals, which cost some CPUs 100 cycles apiece.
class FlushDenormals {
#if defined(__SSE2__)
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushInputsAndResults); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  unsigned saved_ = _mm_getcsr();
#endif
};

/// Lets threads wait for a condition: by polling at first, as the next call is seldom far off.
class Signal {
 public:
  template <class Ready>
  void wait(Ready ready) {
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
    while (std::chrono::steady_clock::now() < give_up) {
      if (ready()) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, ready);
  }

  void notify() {
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
};

class Pool {
 public:
  /// Two, so that an actor and a critic can each have half of the cores. They are never destroyed,
  /// since their threads outlive `main`, and a forked child starts new ones.
  static std::array<Pool, 2>& all() {
    static std::array<Pool, 2>* pools = [] {
      pthread_atfork(nullptr, nullptr, [] { pools = new std::array<Pool, 2>; });
      return new std::array<Pool, 2>;
    }();
    return *pools;
  }

  /// False, with nothing done, while another thread has the pool.
  bool try_run(std::size_t count, std::size_t grain, int threads, const Work& work) {
    const std::unique_lock turn(owner_, std::try_to_lock);
    if (!turn) return false;
    try {
      for (; size_ < threads; ++size_) {
        std::thread([this, member = size_] { serve(member); }).detach();
      }
    } catch (const std::system_error&) {
      threads = size_;  // all that the system allows
    }

    const std::size_t pieces = (count + grain - 1) / grain;
    for (int member = 0; member < threads; ++member) {
      shares_[member].next = pieces * member / threads * grain;
      shares_[member].end = std::min(count, pieces * (member + 1) / threads * grain);
    }
    work_ = &work;
    grain_ = grain;
    members_ = threads;
    ++job_;
    posted_.notify();

    take_part(0, threads);
    members_ = 0;
    left_.wait([this] { return inside_ == 0; });
    if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<std::size_t> next{0};
    std::size_t end = 0;
  };

  /// Own share first, so that a drone's data stays in one core's cache from call to call.
  void take_part(int member, int members) {
    for (int offset = 0; offset < members; ++offset) {
      Share& share = shares_[(member + offset) % members];
      for (std::size_t begin = share.next.fetch_add(grain_); begin < share.end;
           begin = share.next.fetch_add(grain_)) {
        try {
          (*work_)(begin, std::min(begin + grain_, share.end));
        } catch (...) {
          if (!failed_.exchange(true)) error_ = std::current_exception();
        }
      }
    }
  }

  [[noreturn]] void serve(int member) {
    [[maybe_unused]] const FlushDenormals flush;
    own_index = member;
    for (std::uint64_t seen = 0;;) {
      posted_.wait([&] { return job_ != seen; });
      seen = job_;
      // Enter before looking: the caller closes the job first, then waits for those inside.
      ++inside_;
      if (const int members = members_; member < members) take_part(member, members);
      if (--inside_ == 0) left_.notify();
    }
  }

  std::array<Share, kMaxThreads> shares_;
  std::mutex owner_;
  int size_ = 1;  // with the caller
  const Work* work_ = nullptr;
  std::size_t grain_ = 1;
  std::atomic<int> members_{0};  // 0 while no job is open
  std::atomic<int> inside_{0};
  std::atomic<std::uint64_t> job_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;  // the first
  Signal posted_;
  Signal left_;
};

}  // namespace

int thread_index() { return own_index; }

void parallel_for(std::size_t count, std::size_t grain, int threads, const Work& work) {
  [[maybe_unused]] const FlushDenormals flush;
  const std::size_t pieces = (count + grain - 1) / grain;
  const int useful =
      static_cast<int>(std::min<std::size_t>(std::min(threads, kMaxThreads), pieces));
  if (useful > 1) {
    for (Pool& pool : Pool::all()) {
      if (pool.try_run(count, grain, useful, work)) return;
    }
  }
  for (std::size_t begin = 0; begin < count; begin += grain) {
    work(begin, std::min(begin + grain, count));
  }
}

}  // namespace flybots
