#pragma once

#include <functional>
#include <vector>

#include "flybots/geometry/course.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// What a racing drone observes when it knows its state.
class RaceObservation {
 public:
  RaceObservation(Options& options, const CourseSettings& course);

  [[nodiscard]] const std::vector<Slice>& slices() const { return slices_; }
  /// `gate` is the next one, where it truly is.
  void observe(const Course& course, std::size_t block, Real next_gate, const Gate<Real>& gate,
               const View& view, FrameWriter out) const;

 private:
  /// What an optional term may read.
  struct Known {
    const State<Real>& state;
    const Course& course;
    std::size_t block;
    const Real& next_gate;  // its index
    const Gate<Real>& next;
  };
  using Term = std::function<void(const Known&, FrameWriter&)>;

  void add_term(Slice slice, Term term);
  void add_optional_terms(Options& options, double scale);

  bool relative_position_;
  bool relative_heading_;
  std::vector<Slice> slices_;
  std::vector<Term> terms_;
};

}  // namespace flybots
