#include "flybots/api/layout.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "flybots/support/text.hpp"

namespace flybots {
namespace {

using Outcome = Reason::Outcome;

std::vector<Slice> stacked(const std::vector<Slice>& frame, const std::vector<int>& ages) {
  std::vector<Slice> slices = frame;
  for (std::size_t i = 1; i < ages.size(); ++i) {
    const int first = ages[i - 1] + 1;
    const int age = ages[i];
    const std::string ago = first < age ? text("averaged from ", first, " to ", age, " steps ago")
                                        : text(age, age == 1 ? " step ago" : " steps ago");
    slices.push_back({text("action_", age),
                      kActionSize,
                      text("the policy's output ", ago, ", before smoothing; zeros at the start"),
                      {0.7}});
    for (Slice slice : frame) {
      slice.meaning = text(slice.name, " ", ago, "; at the start, its first value");
      slice.name += text("_", age);
      slices.push_back(slice);
    }
  }
  std::set<std::string> names;
  for (const Slice& slice : slices) {
    if (names.insert(slice.name).second) continue;
    throw std::invalid_argument(
        text("with this history, two parts of the observation are called ", slice.name));
  }
  std::int64_t size = 0;  // large images overflow an int
  for (const Slice& slice : slices) size += slice.size;
  if (size > kMaxObservationSize) {
    throw std::invalid_argument(text("an observation has at most ", kMaxObservationSize,
                                     " numbers, and this one would have ", size));
  }
  return slices;
}

/// An extension's reward terms come first, and take the place of all the task's.
std::vector<Column> columns_of(const TaskLayout& task, const Extension& extension) {
  if (!extension.reward_terms) return task.columns;
  std::vector<Column> columns;
  for (const std::string& name : *extension.reward_terms) columns.push_back({name});
  for (const Column& column : task.columns) {
    if (column.kind != Column::Kind::kReward) columns.push_back(column);
  }
  return columns;
}

std::vector<Reason> reasons_of(const TaskLayout& task, const Extension& extension) {
  std::vector<Reason> reasons{
      {"flying", Outcome::kOpen}, {"time_limit", Outcome::kOpen, true}, {"diverged"}};
  reasons.insert(reasons.end(), task.reasons.begin(), task.reasons.end());
  for (const std::string& name : extension.endings) {
    if (std::ranges::count(reasons, name, &Reason::name) > 0) continue;
    reasons.push_back({name, extension.judges_success ? Outcome::kOpen : Outcome::kFailure});
  }
  if (reasons.size() > 256) throw std::invalid_argument("a task has at most 256 ways to end");
  return reasons;
}

}  // namespace

Layout::Layout(TaskLayout of_task, const Extension& extension, const std::vector<int>& ages)
    : task(std::move(of_task)),
      frame(extension.frame.value_or(task.frame)),
      observation(stacked(frame, ages)),
      columns(columns_of(task, extension)),
      reasons(reasons_of(task, extension)),
      has_success(task.has_success || extension.judges_success) {
  if (has_success) columns.push_back({"is_success", Column::Kind::kFlag});
}

}  // namespace flybots
