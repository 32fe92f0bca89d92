#include "flybots/engine/programs.hpp"

#include "flybots/physics/state.hpp"
#include "flybots/support/text.hpp"

namespace flybots {
namespace {

constexpr std::array<std::string_view, Programs::kSections> kSectionNames{
    "estimate",  "time",   "aim",   "imu",   "columns", "frame",
    "clearance", "ranges", "draws", "start", "results"};

/// `kSections` for a stored array.
std::size_t section_of(const ScriptPort& port) {
  return std::ranges::find(kSectionNames, port.array) - kSectionNames.begin();
}

}  // namespace

Programs::Programs(const Script& script, const Layout& layout, Storage& storage) : script_(script) {
  constexpr int kState = count_in<State<Real>, Real>();
  const auto columns = static_cast<int>(layout.task.columns.size());
  const int rays = 4 * static_cast<int>(script.rays.size());
  const std::array<int, kSections> filled{
      kState, 1, 4, 6, columns, size_of(layout.task.frame), 4, rays, 0, kState, 0};
  std::array<int, kSections + 1> sizes{};
  sizes[kColumns] = columns;
  sizes[kResults] = static_cast<int>(layout.columns.size()) + 2;
  for (const Program& program : script.programs) {
    for (const auto* ports : {&program.inputs, &program.outputs}) {
      for (const ScriptPort& port : *ports) {
        const std::size_t section = section_of(port);
        if (section < kSections)
          sizes[section] = std::max({sizes[section], filled[section], port.index + 1});
      }
    }
  }
  for (int i = 0; i < kSections; ++i) starts_[i + 1] = starts_[i] + sizes[i];
  own_ = storage.allocate_variable<Real>(starts_.back());
  if (script.memory > 0)
    storage.name_row("task_memory", storage.allocate_variable<Real>(script.memory), 1);

  for (std::size_t i = 0; i < linked_.size(); ++i) {
    const auto& [inputs, outputs, forward, backward, differentiated] = script.programs[i];
    Linked& program = linked_[i];
    program.reads.assign(starts_.back(), 0);
    for (const ScriptPort& port : outputs) program.outputs.push_back(find(port, storage));
    for (const ScriptPort& port : inputs) {
      program.inputs.push_back(find(port, storage));
      if (const std::size_t section = section_of(port); section < kSections) {
        program.reads[starts_[section] + port.index] = 1;
        program.sections |= 1U << section;
      }
    }
    program.forward = {forward, inputs.size(), outputs.size()};
    program.backward = {backward, inputs.size() + outputs.size(), differentiated.size()};
    program.differentiated = differentiated;
  }
}

Programs::Place Programs::find(const ScriptPort& port, const Storage& storage) const {
  const std::size_t section = section_of(port);
  const auto [array, width] =
      section < kSections
          ? std::pair(PerBlock<Real>(at(static_cast<Section>(section), 0), own_.count()),
                      static_cast<std::size_t>(size(static_cast<Section>(section))))
          : storage.numbers(port.array);
  if (static_cast<std::size_t>(port.index) >= width || port.seat < 0 ||
      port.seat >= storage.seats())
    throw std::invalid_argument(text("a script has no number ", port.index, " of ", port.array));
  return {array.row(port.seat) + port.index, array.count() * storage.seats(), port.seat};
}

Mask Programs::run(Part part, std::size_t group, std::span<const Mask> who, Tape* tape) const {
  const Linked& program = linked(part);
  Real* registers = program.forward.registers();
  Real* next = registers;
  for (const Place& input : program.inputs) *next++ = input.of(group);
  if (tape != nullptr) {
    const std::size_t kept = tape->keep({registers, next});
    tape->on_backward([=, &program] { pull_back(program, group, tape->kept(kept), *tape); });
  }
  program.forward.run(registers);
  Mask is_bad{};
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    const Place& output = program.outputs[i];
    const Real& value = program.forward.result(registers, i);
    output.of(group) = select(who[output.seat], value, output.of(group));
    is_bad = is_bad || (who[output.seat] && !is_finite(value));
  }
  return is_bad;
}

void Programs::pull_back(const Linked& program, std::size_t group, const Real* inputs, Tape& tape) {
  Real* registers = program.backward.registers();
  Real* next = std::copy_n(inputs, program.inputs.size(), registers);
  for (const Place& output : program.outputs)
    *next++ = std::exchange(tape.gradient(output.of(group)), Real(0.0));
  program.backward.run(registers);
  for (std::size_t i = 0; i < program.differentiated.size(); ++i) {
    tape.gradient(program.inputs.at(program.differentiated[i]).of(group)) +=
        program.backward.result(registers, i);
  }
}

double Programs::tape_bytes_per_step() const {
  double numbers = 0;
  for (const Linked& program : linked_) numbers += static_cast<double>(program.inputs.size());
  return numbers * sizeof(Real);
}

}  // namespace flybots
