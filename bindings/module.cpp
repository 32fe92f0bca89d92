#include "exclusive.hpp"
#include "flybots/api/backends.hpp"

namespace {

void bind(pybind11::module_& module) {
  module.def("runnable_backends", flybots::runnable_backends);
  module.attr("FREQUENCIES") = flybots::kFrequencies;
  pybind11::dict priors;
  for (const flybots::Prior& prior :
       {flybots::kPositionPrior, flybots::kVelocityPrior, flybots::kAttitudePrior,
        flybots::kForcePrior, flybots::kTorquePrior}) {
    priors[prior.name] = prior.amplitude;
  }
  module.attr("RESIDUAL_PRIORS") = priors;
  flybots::bindings::Exclusive::guard_forks();
  flybots::bindings::bind_geometry(module);
  flybots::bindings::bind_network(module);
  flybots::bindings::bind_simulator(module);
}

}  // namespace

// Every module holds all four entry points. Python calls the one that its file is named for.
PYBIND11_MODULE(_core_avx512, module) { bind(module); }
PYBIND11_MODULE(_core_avx2, module) { bind(module); }
PYBIND11_MODULE(_core_baseline, module) { bind(module); }
PYBIND11_MODULE(_core_reference, module) { bind(module); }
