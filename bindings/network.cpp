#include "flybots/api/network.hpp"

#include <algorithm>
#include <optional>

#include "exclusive.hpp"

namespace flybots::bindings {
namespace {

Activation read_activation(const std::string& name) {
  if (name == "tanh") return Activation::kTanh;
  if (name == "rectifier") return Activation::kRectifier;
  if (name == "elu") return Activation::kElu;
  throw py::value_error(text("unknown activation '", name, "'; choose from tanh, rectifier, elu"));
}

Mlp make_mlp(std::vector<int> sizes, const std::string& activation, float leak, bool tanh_output,
             std::vector<float> centre, std::vector<float> gain, float limit,
             std::vector<float> low, std::vector<float> high) {
  if (sizes.size() < 2 || *std::min_element(sizes.begin(), sizes.end()) < 1 ||
      std::ssize(centre) != sizes[0] || std::ssize(gain) != sizes[0] || low.size() != high.size() ||
      (!low.empty() && std::ssize(low) != sizes.back())) {
    throw py::value_error("the layer sizes, input scaling and bounds do not describe a network");
  }
  return {std::move(sizes),
          read_activation(activation),
          leak,
          tanh_output,
          std::move(centre),
          std::move(gain),
          limit,
          std::move(low),
          std::move(high)};
}

class PyNetwork {
 public:
  PyNetwork(const Mlp& shape, int threads, bool bfloat16)
      : core_(make_network(shape, threads, bfloat16)),
        inputs_(shape.sizes.front()),
        outputs_(shape.sizes.back()),
        parameter_count_(static_cast<py::ssize_t>(shape.parameter_count())) {}

  py::array forward(const Input<float>& parameters, const Input<float>& inputs,
                    const std::optional<Input<std::int64_t>>& rows, bool remember) {
    const float* parameter_data = checked(parameters, "parameters", {parameter_count_});
    const py::ssize_t available = inputs.shape(0);
    const float* input_data = checked(inputs, "inputs", {available, inputs_});
    const py::ssize_t count = rows ? rows->size() : available;
    const std::int64_t* row_data = rows ? rows->data() : nullptr;
    if (rows && std::any_of(row_data, row_data + count,
                            [&](std::int64_t row) { return row < 0 || row >= available; })) {
      throw py::index_error("a row is outside the inputs");
    }
    py::array_t<float> outputs(Shape{count, outputs_});
    float* output_data = outputs.mutable_data();
    turns_.run([&] {
      core_->forward(parameter_data, input_data, row_data, count, remember, output_data);
    });
    return outputs;
  }

  py::array backward(const Input<float>& output_gradient) {
    const py::ssize_t count = output_gradient.shape(0);
    const float* output_data = checked(output_gradient, "output_gradient", {count, outputs_});
    py::array_t<float> gradient(parameter_count_);
    float* gradient_data = gradient.mutable_data();
    turns_.run([&] {
      if (count == 0 || core_->remembered() != static_cast<std::size_t>(count)) {
        throw py::value_error("backward must follow a remembered forward pass of as many rows");
      }
      core_->backward(output_data, gradient_data);
    });
    return gradient;
  }

 private:
  std::unique_ptr<Network> core_;
  Exclusive turns_;
  py::ssize_t inputs_;
  py::ssize_t outputs_;
  py::ssize_t parameter_count_;
};

class PyPilot {
 public:
  PyPilot(const Mlp& shape, const Input<float>& parameters, py::ssize_t drones, int threads)
      : core_(make_pilot(read_policies(shape, parameters), drones, threads)),
        drones_(drones),
        inputs_(shape.sizes.front()) {}

  py::array act(const Input<float>& observations) {
    const float* input_data = checked(observations, "observations", {drones_, inputs_});
    py::array_t<float> actions(Shape{drones_, kActionSize});
    float* action_data = actions.mutable_data();
    turns_.run([&] { core_->act(input_data, action_data); });
    return actions;
  }

 private:
  std::unique_ptr<Pilot> core_;
  Exclusive turns_;
  py::ssize_t drones_;
  py::ssize_t inputs_;
};

}  // namespace

void bind_network(py::module_& module) {
  module.def("has_bfloat16", has_bfloat16);
  py::class_<Mlp>(module, "Mlp", py::module_local()).def(py::init(&make_mlp));
  py::class_<PyPilot>(module, "Pilot", py::module_local())
      .def(py::init<const Mlp&, const Input<float>&, py::ssize_t, int>())
      .def("act", &PyPilot::act);
  py::class_<PyNetwork>(module, "Network", py::module_local())
      .def(py::init<const Mlp&, int, bool>())
      .def("forward", &PyNetwork::forward)
      .def("backward", &PyNetwork::backward);
}

}  // namespace flybots::bindings
