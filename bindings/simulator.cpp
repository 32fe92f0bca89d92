#include "flybots/api/simulator.hpp"

#include <optional>

#include "array_pool.hpp"
#include "exclusive.hpp"

namespace flybots::bindings {
namespace {

template <class T>
using Optional = std::optional<Input<T>>;

template <class T>
py::array_t<T> to_array(const std::vector<T>& values, const Shape& shape) {
  return py::array_t<T>(shape, values.data());
}

class PySimulator {
 public:
  PySimulator(const std::string& task, const py::dict& options, std::size_t size, int threads)
      : core_(make_simulator(task, read_options(options), size, threads)),
        size_(static_cast<py::ssize_t>(size)),
        width_(core_->layout().observation_size()),
        observations_(py::dtype::of<float>(), {size_, width_}),
        final_observations_(observations_),
        single_observations_(py::dtype::of<float>(), {width_}),
        rewards_(py::dtype::of<float>(), {size_}),
        terminated_(py::dtype::of<bool>(), {size_}),
        truncated_(terminated_),
        reasons_(py::dtype::of<std::uint8_t>(), {size_}) {
    for (const Column& column : core_->layout().columns) {
      const py::dtype type = column.kind == Column::Kind::kCount  ? py::dtype::of<std::int32_t>()
                             : column.kind == Column::Kind::kFlag ? py::dtype::of<bool>()
                                                                  : py::dtype::of<float>();
      columns_.push_back({py::str(column.name), column.kind, {type, {size_}}});
    }
  }

  [[nodiscard]] py::list options() const { return write_options(core_->options()); }

  [[nodiscard]] py::tuple layout() const {
    constexpr std::array kKinds{"reward", "count", "measure", "flag", "event"};
    py::list slices;
    py::list columns;
    py::list reasons;
    for (const Slice& slice : core_->layout().observation) {
      slices.append(py::make_tuple(slice.name, slice.size, slice.spread, slice.centre));
    }
    for (const Column& column : core_->layout().columns) {
      columns.append(py::make_tuple(column.name, kKinds[static_cast<int>(column.kind)]));
    }
    for (const Reason& reason : core_->layout().reasons) {
      reasons.append(py::make_tuple(reason.name, reason.truncates));
    }
    return py::make_tuple(slices, columns, reasons);
  }

  void reset(const Optional<std::uint64_t>& seeds, const Optional<bool>& mask) {
    const std::uint64_t* seed_data = seeds ? checked(*seeds, "seed", {size_}) : nullptr;
    const bool* mask_data = read_mask(mask);
    run([&] { core_->reset(seed_data, mask_data); });
  }

  py::array observe() {
    py::array observation = observations_.take();
    auto* data = data_of<float>(observation);
    run([&] { core_->observe(data); });
    return observation;
  }

  py::tuple step(const Input<float>& actions, int autoreset) {
    const float* action_data = checked(actions, "actions", {size_, kActionSize});
    py::array observation = observations_.take();
    py::array final_observation = final_observations_.take();
    py::array reward = rewards_.take();
    py::array terminated = terminated_.take();
    py::array truncated = truncated_.take();
    py::array reason = reasons_.take();
    StepOutput output{data_of<float>(observation), data_of<float>(final_observation),
                      data_of<float>(reward),      data_of<bool>(terminated),
                      data_of<bool>(truncated),    data_of<std::uint8_t>(reason)};
    py::dict info;
    info[reason_key_] = reason;
    info[final_key_] = final_observation;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      py::array column = columns_[i].arrays.take();
      output.columns[i] = column.mutable_data();
      info[columns_[i].key] = column;
    }
    run([&] { core_->step(action_data, static_cast<Autoreset>(autoreset), output); });
    return py::make_tuple(observation, reward, terminated, truncated, info);
  }

  /// For a batch of one, in Python's own numbers. `reasons` names the codes.
  py::tuple step_single(const Input<float>& action, const py::tuple& reasons) {
    if (size_ != 1) throw py::value_error("step_single needs num_envs=1");
    const float* action_data = checked(action, "action", {kActionSize});
    py::array observation = single_observations_.take();
    float reward = 0;
    bool terminated = false;
    bool truncated = false;
    std::uint8_t reason = 0;
    std::array<float, kMaxColumns> reals{};
    std::array<std::int32_t, kMaxColumns> counts{};
    StepOutput output{
        data_of<float>(observation), nullptr, &reward, &terminated, &truncated, &reason};
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      output.columns[i] =
          columns_[i].kind == Column::Kind::kCount || columns_[i].kind == Column::Kind::kFlag
              ? static_cast<void*>(&counts[i])
              : &reals[i];
    }
    run([&] { core_->step(action_data, Autoreset::kNever, output); });
    py::dict info;
    info[reason_key_] = reasons[reason];
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      info[columns_[i].key] = columns_[i].kind == Column::Kind::kFlag    ? py::cast(counts[i] != 0)
                              : columns_[i].kind == Column::Kind::kCount ? py::cast(counts[i])
                                                                         : py::cast(reals[i]);
    }
    return py::make_tuple(observation, reward, terminated, truncated, info);
  }

  void halt(const Input<bool>& mask) {
    const bool* data = checked(mask, "mask", {size_});
    run([&] { core_->halt(data); });
  }

  py::dict get_state(bool estimated) {
    py::dict state;
    const StateArrays<double> arrays{add(state, "position", 3), add(state, "velocity", 3),
                                     add(state, "quaternion", 4), add(state, "body_rates", 3),
                                     add(state, "rotor_speeds", 4)};
    run([&] { core_->get_state(arrays, estimated); });
    return state;
  }

  void set_state(const std::map<std::string, Input<double>>& state, const Optional<bool>& mask) {
    const auto part = [&](const char* name, py::ssize_t width) {
      return state.contains(name) ? checked(state.at(name), name, {size_, width}) : nullptr;
    };
    const StateArrays<const double> arrays{part("position", 3), part("velocity", 3),
                                           part("quaternion", 4), part("body_rates", 3),
                                           part("rotor_speeds", 4)};
    const bool* mask_data = read_mask(mask);
    run([&] { core_->set_state(arrays, mask_data); });
  }

  py::dict get_conditions() {
    py::dict conditions;
    const ConditionArrays arrays{add(conditions, "factors", 5), add(conditions, "wind", 3),
                                 add(conditions, "force", 3), add(conditions, "torque", 3)};
    run([&] { core_->get_conditions(arrays); });
    return conditions;
  }

  py::array draw_uniform(const Input<std::size_t>& drones, std::uint32_t first, std::size_t count) {
    const std::span<const std::size_t> which(drones.data(), drones.size());
    py::array_t<double> result({which.size(), count});
    double* data = result.mutable_data();
    run([&] {
      for (std::size_t i = 0; i < which.size(); ++i) {
        core_->draw_uniform(which[i], first, {data + i * count, count});
      }
    });
    return result;
  }

  py::tuple random_track(std::size_t drone) {
    const Track track = turns_.run([&] { return core_->random_track(drone); });
    py::list gates;
    for (const TrackGate& gate : track.gates) gates.append(py::make_tuple(gate.position, gate.yaw));
    return py::make_tuple(track.start, gates);
  }

  py::array cascaded_actions() {
    py::array_t<float> actions(Shape{size_, kActionSize});
    float* data = actions.mutable_data();
    run([&] { core_->cascaded_actions(data); });
    return actions;
  }

  py::tuple fly(const Mlp* shape, const Optional<float>& parameters) {
    const Policies policies = shape && parameters ? read_policies(*shape, *parameters) : Policies{};
    const Episodes result = turns_.run([&] { return core_->fly(policies, poll_signals); });
    std::vector<double> events;
    for (const auto& [drone, column, value] : result.events) {
      events.insert(events.end(), {static_cast<double>(drone), static_cast<double>(column), value});
    }
    return py::make_tuple(to_array(result.lengths, {size_}), to_array(result.reasons, {size_}),
                          to_array(result.columns, {size_, std::ssize(columns_)}),
                          to_array(events, {std::ssize(result.events), 3}));
  }

  py::tuple collect(const Mlp& shape, const Input<float>& parameters,
                    const std::array<float, kActionSize>& deviation, int steps) {
    const Policies policies = read_policies(shape, parameters);
    py::array_t<float> observations(Shape{steps + 1, size_, width_});
    py::array_t<float> final_observations(Shape{steps, size_, width_});
    py::array_t<float> actions(Shape{steps, size_, kActionSize});
    py::array_t<float> noise(Shape{steps, size_, kActionSize});
    py::array_t<float> rewards(Shape{steps, size_});
    py::array_t<std::uint8_t> reasons(Shape{steps, size_});
    py::array_t<double> terms(Shape{size_, std::ssize(columns_)});
    const Experience experience{observations.mutable_data(), final_observations.mutable_data(),
                                actions.mutable_data(),      noise.mutable_data(),
                                rewards.mutable_data(),      reasons.mutable_data(),
                                terms.mutable_data()};
    turns_.run([&] { core_->collect(policies, deviation, steps, experience, poll_signals); });
    return py::make_tuple(observations, final_observations, actions, noise, rewards, reasons,
                          terms);
  }

  py::dict snapshot() {
    const std::vector<std::byte> bytes = turns_.run([&] { return core_->snapshot(); });
    return py::dict(py::arg("core") = py::array(py::dtype::of<std::uint8_t>(),
                                                Shape{std::ssize(bytes)}, bytes.data()));
  }

  void restore(const py::dict& arrays) {
    const Input<std::uint8_t> snapshot(arrays["core"]);
    const auto bytes = std::as_bytes(std::span(snapshot.data(), snapshot.size()));
    turns_.run([&] { core_->restore(bytes); });
  }

 private:
  struct InfoColumn {
    py::str key;
    Column::Kind kind;
    ArrayPool arrays;
  };

  template <class T>
  static T* data_of(py::array& array) {
    return static_cast<T*>(array.mutable_data());
  }

  static Policies read_policies(const Mlp& shape, const Input<float>& parameters) {
    const py::ssize_t count = parameters.shape(0);
    return {&shape,
            checked(parameters, "parameters",
                    {count, static_cast<py::ssize_t>(shape.parameter_count())}),
            static_cast<std::size_t>(count)};
  }

  [[nodiscard]] const bool* read_mask(const Optional<bool>& mask) const {
    return mask ? checked(*mask, "mask", {size_}) : nullptr;
  }

  double* add(py::dict& arrays, const char* name, py::ssize_t width) const {
    py::array_t<double> array(Shape{size_, width});
    arrays[name] = array;
    return array.mutable_data();
  }

  template <class Work>
  void run(const Work& work) {
    turns_.run(work, size_ <= 64);
  }

  std::unique_ptr<Simulator> core_;
  Exclusive turns_;
  py::ssize_t size_;
  py::ssize_t width_;
  ArrayPool observations_;
  ArrayPool final_observations_;
  ArrayPool single_observations_;
  ArrayPool rewards_;
  ArrayPool terminated_;
  ArrayPool truncated_;
  ArrayPool reasons_;
  std::vector<InfoColumn> columns_;
  py::str reason_key_{"reason"};
  py::str final_key_{"final_obs"};
};

}  // namespace

void bind_simulator(py::module_& module) {
  module.attr("MAX_DRONES") = kMaxDrones;
  module.def("list_tasks", [] {
    py::list tasks;
    for (const TaskSummary& task : list_tasks()) {
      tasks.append(py::make_tuple(task.name, task.description, write_options(task.options)));
    }
    return tasks;
  });
  module.def("resolve_options", [](const std::string& task, const py::dict& options) {
    return write_options(resolve_options(task, read_options(options)));
  });
  py::class_<PySimulator>(module, "Simulator", py::module_local())
      .def(py::init<const std::string&, const py::dict&, std::size_t, int>())
      .def("options", &PySimulator::options)
      .def("layout", &PySimulator::layout)
      .def("reset", &PySimulator::reset)
      .def("observe", &PySimulator::observe)
      .def("step", &PySimulator::step)
      .def("step_single", &PySimulator::step_single)
      .def("halt", &PySimulator::halt)
      .def("get_state", &PySimulator::get_state, py::arg("estimated") = false)
      .def("set_state", &PySimulator::set_state)
      .def("get_conditions", &PySimulator::get_conditions)
      .def("draw_uniform", &PySimulator::draw_uniform)
      .def("random_track", &PySimulator::random_track)
      .def("cascaded_actions", &PySimulator::cascaded_actions)
      .def("fly", &PySimulator::fly)
      .def("collect", &PySimulator::collect)
      .def("snapshot", &PySimulator::snapshot)
      .def("restore", &PySimulator::restore);
}

}  // namespace flybots::bindings
