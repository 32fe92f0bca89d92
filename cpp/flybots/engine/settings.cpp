#include "flybots/engine/settings.hpp"

#include <stdexcept>

#include "flybots/geometry/course.hpp"
#include "flybots/support/text.hpp"

namespace flybots {
namespace {

/// Where a task ends by tumbling, that limit has the plainer name.
const char* attitude_scale_name(const Options& options) {
  const bool is_taken = std::ranges::any_of(options.declared(), [](const Option& option) {
    return option.name == "max_tilt_deg" && (option.tags & tag::kPolicy) == 0;
  });
  return is_taken ? "attitude_tilt_deg" : "max_tilt_deg";
}

/// The task's own, if the controller has it.
std::string_view usual_mode(Controller controller, std::string_view of_task) {
  if (controller == Controller::kIdeal) return of_task;
  return has_mode(controller, ActionMode::kRates) ? "rates" : "attitude";
}

int usual_physics_steps(Controller controller, int of_task, double control_rate) {
  if (controller == Controller::kIdeal) return of_task;
  return static_cast<int>(std::ceil(kFirmwareRate / control_rate));
}

void check_mode(Controller controller, ActionMode mode) {
  if (has_mode(controller, mode)) return;
  std::vector<std::string_view> modes;
  for (std::size_t i = 0; i < kActionModeNames.size(); ++i) {
    if (has_mode(controller, static_cast<ActionMode>(i))) modes.push_back(kActionModeNames[i]);
  }
  throw std::invalid_argument(text(
      "the controller ", kControllerNames[static_cast<int>(controller)], " has no action_mode ",
      kActionModeNames[static_cast<int>(mode)], "; choose from ", joined(modes)));
}

/// The vehicle's tune may be for another controller, which shares none or some of its keys.
void read_law(Settings& settings) {
  check_mode(settings.controller, settings.action_mode);
  const auto& given = settings.vehicle.tune;
  Options tune({given.begin(), given.end()});
  settings.law = make_law<Real>(settings.controller, settings.vehicle,
                                {settings.control_step(), settings.physics_step()},
                                settings.action_mode, tune);
  for (const Option& key : tune.declared()) settings.tune[key.name] = std::get<double>(key.value);
  const auto [low, high] =
      std::visit([](const auto& law) { return law.thrust_range(); }, *settings.law);
  settings.action_scales.thrust = {get_lane(low, 0), get_lane(high, 0)};
}

void read_flaws(Options& options, Settings& settings) {
  settings.controller_gain = options.interval(
      "controller_gain_range", {1, 1}, {0, 10},
      "range of each episode's random factor on the gains of the controller's innermost loop");
  settings.rotor_thrust =
      options.interval("rotor_thrust_range", {1, 1}, {0, 10},
                       "range of each episode's random factor on each single rotor's thrust");
  settings.centre_of_mass_jitter = options.number(
      "centre_of_mass_jitter", 0, {0, 1},
      "largest random shift of the centre of mass along body x and y, drawn for each episode, m");
  settings.pose_dropout = options.number(
      "pose_dropout", 0, kShare,
      "probability in each step that the observed position, velocity and attitude freeze");
  settings.pose_dropout_time = options.number("pose_dropout_time", 0.1, {1e-4, 10},
                                              "longest time for which the pose stays frozen, s");
  settings.floor = options.flag("floor", false,
                                "start at rest on the ground with the motors stopped, and count "
                                "a gentle touch as no crash");
}

ActionScales read_action_scales(Options& options, Controller controller) {
  const ActionScales standard;
  const double yaw = options.number(
      "max_yaw_deg", 90, {1, 180},
      "with the controller crazyflie-mellinger, the heading that an action of 1 commands, degrees",
      tag::kPolicy);
  return {
      options.number(
          "wrench_thrust", standard.wrench_thrust, kPositive,
          "in the mode wrench, the thrust that an action of 1 adds, as a fraction of the weight",
          tag::kPolicy),
      options.number(
          "wrench_angular_acceleration", standard.wrench_angular_acceleration, kPositive,
          "in the mode wrench, the angular acceleration that an action of 1 commands, rad/s^2",
          tag::kPolicy),
      options.number(
          "max_speed", standard.speed, kPositive,
          "in the mode velocity, the speed that an action of 1 commands on each axis, m/s",
          tag::kPolicy),
      kDegree * options.number(
                    attitude_scale_name(options), 45, {1, 89},
                    "in the mode attitude, the roll or pitch that an action of 1 commands, degrees",
                    tag::kPolicy),
      controller == Controller::kMellinger ? kDegree * yaw : 0};
}

Grid read_grid(Options& options, const Vehicle& vehicle) {
  constexpr double kUsualSpacing = 6;  // radii
  const int seats = options.integer("drones", 1, {1, kMaxSeats},
                                    "number of drones that fly together in each world");
  const double spacing = options.number(
      "grid_spacing", 0, {0, 100},
      "distance between the drones' starting positions, m; 0 is six times the vehicle's radius");
  return {seats, spacing > 0 ? spacing : kUsualSpacing * vehicle.radius};
}

void read_factors(Options& options, Settings& settings) {
  const double spread = options.number(
      "randomize", 0, {0, 0.9},
      "domain randomisation: each range of a factor that is not given becomes 1 +- this");
  const auto read = [&](const char* name, double least, const char* help) {
    return options.interval(name, {1 - spread, 1 + spread}, {least, 100}, help);
  };
  settings.factors = {
      read("mass_range", 0.01, "range of each episode's random factor on the mass"),
      read("inertia_range", 0.01, "range of each episode's random factor on the inertia"),
      read("thrust_range", 0.01, "range of each episode's random factor on the thrust coefficient"),
      read("motor_lag_range", 0,
           "range of each episode's random factor on the motor time constant"),
      read("drag_range", 0, "range of each episode's random factor on the linear drag")};
  settings.extra_factors = {
      read("rotor_drag_range", 0,
           "range of each episode's random factor on the vehicle's rotor_drag"),
      read("translational_lift_range", 0,
           "range of each episode's random factor on the vehicle's translational_lift"),
      read("quadratic_drag_range", 0,
           "range of each episode's random factor on the vehicle's quadratic_drag"),
      read("rotor_inertia_range", 0,
           "range of each episode's random factor on the vehicle's rotor_inertia"),
      read("motor_lag_down_range", 0,
           "range of each episode's random factor on the vehicle's motor_time_constant_down"),
      read("rotor_radius_range", 0.01,
           "range of each episode's random factor on the vehicle's rotor_radius"),
      read("capacity_range", 0.01,
           "range of each episode's random factor on the battery's capacity"),
      options.interval("charge_range", {1, 1}, kShare,
                       "range of the battery's charge at the start of an episode; 1 is full")};
}

void state_needs(Options& options, const Settings& settings) {
  const auto need_mode = [&](std::initializer_list<std::string_view> names, ActionMode mode) {
    options.need(names, settings.action_mode == mode,
                 text("the action_mode ", kActionModeNames[static_cast<int>(mode)]));
  };
  need_mode({"wrench_thrust", "wrench_angular_acceleration"}, ActionMode::kWrench);
  need_mode({"max_speed"}, ActionMode::kVelocity);
  need_mode({attitude_scale_name(options)}, ActionMode::kAttitude);
  options.need({"max_yaw_deg"}, settings.controller == Controller::kMellinger,
               "the controller crazyflie-mellinger");
  options.need({"controller_gain_range"}, has_rate_loop(settings.action_mode),
               "an action_mode with a rate loop: rates, attitude or velocity");
  options.need({"pose_dropout_time"}, settings.pose_dropout > 0, "a pose_dropout");

  options.need({"action_delay", "action_delay_range"}, settings.action_delay_steps()[1] > 0,
               text("to reach half a physics step, ", settings.physics_step() / 2,
                    " s. More physics_steps resolve a shorter delay"));
  options.need({"observation_delay"}, settings.observation_delay_steps() > 0,
               text("to reach half a step, ", settings.control_step() / 2,
                    " s. Add a shorter delay to action_delay, which is finer"));
  options.need({"history_span"}, settings.history > 1 && settings.history_span >= settings.history,
               "a history of 2 or more, and to be at least that long");
  options.need({"grid_spacing", "downwash"}, settings.grid.seats > 1, "2 or more drones");
  options.need({"residual_scale"}, settings.observation_residual || settings.dynamics_residual,
               "obs_noise, observation_residual or dynamics_residual");
  const bool has_fitted_force =
      settings.residuals && settings.residuals->force && settings.dynamics_residual;
  const bool has_fitted_drift =
      settings.residuals && settings.residuals->observation && settings.observation_residual;
  options.need({"residuals"}, has_fitted_force || has_fitted_drift,
               "a model that it holds to be switched on, by obs_noise, observation_residual or "
               "dynamics_residual");
  options.need({"gust_time"}, settings.gust_speed > 0, "a gust_speed");

  const Vehicle& vehicle = settings.vehicle;
  const auto need_field = [&](std::initializer_list<std::string_view> names, bool has,
                              const char* field) {
    options.need(names, has, text("a vehicle with ", field, ", and this one's file has none"));
  };
  const bool has_drag = vehicle.drag != Triple{};
  need_field({"wind", "gust_speed", "downwash"},
             has_drag || vehicle.has_airflow() || has_fitted_force, "drag");
  need_field({"drag_range"}, has_drag, "drag");
  need_field({"motor_lag_range"}, vehicle.motor_time_constant > 0, "a motor_time_constant");
  need_field({"rotor_drag_range"}, vehicle.rotor_drag != decltype(vehicle.rotor_drag){},
             "rotor_drag");
  need_field({"translational_lift_range"}, vehicle.translational_lift != 0, "translational_lift");
  need_field({"quadratic_drag_range"}, vehicle.quadratic_drag != Triple{}, "quadratic_drag");
  need_field({"rotor_inertia_range"}, vehicle.rotor_inertia > 0, "rotor_inertia");
  need_field({"motor_lag_down_range"}, vehicle.motor_time_constant_down.value_or(0) > 0,
             "a motor_time_constant_down");
  need_field({"capacity_range", "charge_range"}, vehicle.battery.has_value(), "a battery");
  need_field({"ground_effect"}, vehicle.rotor_radius > 0, "a rotor_radius");
  options.need({"rotor_radius_range"}, settings.ground_effect, "ground_effect");
}

void check_residuals(const Settings& settings) {
  const auto& force = settings.residuals->force;
  const bool uses_force = force && settings.dynamics_residual;
  const Vehicle& flown = settings.vehicle;
  const auto differ = [](double a, double b, double by) { return a > by * b || b > by * a; };
  if (uses_force && (differ(flown.mass, force->mass, 1.5) ||
                     differ(flown.thrust_coefficient, force->thrust_coefficient, 2))) {
    throw std::invalid_argument(
        text("the forces in residuals belong to an airframe of ", force->mass,
             " kg with a thrust coefficient of ", force->thrust_coefficient, ", and this one has ",
             flown.mass, " kg and ", flown.thrust_coefficient,
             ". Give the vehicle.toml that `flybots fit` wrote as the vehicle"));
  }
}

}  // namespace

Settings::Settings(Options& options, const TaskDefaults& defaults, double duration)
    : vehicle(options.vehicle(defaults.vehicle,
                              "the airframe: a preset's name or the path of a TOML file")),
      controller(static_cast<Controller>(options.choice(
          "controller", vehicle.controller, kControllerNames,
          "what turns an action into motor commands: an ideal controller, or a model of real "
          "firmware; by default the vehicle's own",
          tag::kPolicy))),
      action_mode(static_cast<ActionMode>(options.choice(
          "action_mode", usual_mode(controller, defaults.action_mode), kActionModeNames,
          "what the four actions command: thrust and body rates (rates), thrust and "
          "torques (wrench), rotor speeds (rotors), velocity and yaw rate "
          "(velocity), or thrust, roll, pitch and yaw rate (attitude)",
          tag::kPolicy))),
      action_scales(read_action_scales(options, controller)),
      action_smoothing(options.number(
          "action_smoothing", defaults.action_smoothing, {0.001, 1},
          "weight of the newest action in a moving average of the actions; 1 is no smoothing",
          tag::kPolicy)),
      action_delay(
          options.number("action_delay", 0, {0, 0.5},
                         "delay until an action takes effect, s, rounded to a physics step")),
      action_delay_range(options.interval(
          "action_delay_range", {0, 0}, {0, 0.5},
          "range of a random action delay for each episode, s; in place of action_delay")),
      control_rate(options.number("control_rate", defaults.control_rate, {1, 10'000},
                                  "rate at which the policy acts, Hz", tag::kPolicy)),
      physics_steps(options.integer(
          "physics_steps", usual_physics_steps(controller, defaults.physics_steps, control_rate),
          {1, 1000},
          "physics steps in each control step; with a real controller, by default enough for 500 "
          "Hz",
          tag::kPolicy)),
      max_episode_steps(options.integer(
          "max_episode_steps",
          std::max(defaults.max_episode_steps,
                   static_cast<int>(std::min(std::round(duration * control_rate), 1e7))),
          {0, 1e7}, "time limit of an episode, in control steps; 0 is no limit")),
      gravity(options.number("gravity", 9.81, {0.01, 100}, "acceleration of gravity, m/s^2")),
      history(options.integer(
          "history", 1, {1, 64},
          "number of recent observations to stack, the newest first, with the actions between them",
          tag::kPolicy | tag::kView)),
      history_span(
          options.integer("history_span", 0, {0, 256},
                          "control steps that the history spans, with older entries averaged "
                          "over longer intervals; 0 is one step for each entry",
                          tag::kPolicy | tag::kView)),
      observation_delay(options.number("observation_delay", 0, {0, 0.5},
                                       "delay of the observation, s, rounded to a control step")),
      imu_errors(options, control_rate),
      grid(read_grid(options, vehicle)),
      downwash(options.flag("downwash", false, "each drone's downwash pushes the drones below it")),
      rivals_observed(
          options.integer("rivals_observed", 0, {0, kMaxSeats - 1},
                          "number of nearest other drones whose position and velocity are observed",
                          tag::kPolicy | tag::kView)),
      observe_traffic(options.flag(
          "observe_traffic", false,
          "also observe proximity features of the other drones, now and up to 0.3 s ahead",
          tag::kPolicy | tag::kView)) {
  residuals = options.residuals(
      "a file of residual models from `flybots fit`, in place of the generic ones");
  const bool both = options.flag(
      "obs_noise", defaults.residuals || residuals != nullptr,
      "switch both residual models: random errors in the state estimate and in the dynamics",
      tag::kResidualSwitch);
  observation_residual = options.flag("observation_residual", both,
                                      "add a random, state-dependent error to the observed state",
                                      tag::kResidualSwitch);
  dynamics_residual =
      options.flag("dynamics_residual", both, "add a random, state-dependent force and torque",
                   tag::kResidualSwitch);
  residual_scale = options.number("residual_scale", 1, {0, 100},
                                  "factor on the amplitudes of both residual models");
  read_factors(options, *this);
  read_flaws(options, *this);
  ground_effect =
      options.flag("ground_effect", false,
                   "model the extra thrust near the ground; the vehicle needs a rotor_radius");
  wind = options.numbers<3>("wind", {0, 0, 0}, {-100, 100}, "steady wind in the world frame, m/s");
  gust_speed =
      options.number("gust_speed", 0, {0, 100}, "standard deviation of gusts on each axis, m/s");
  gust_time = options.number("gust_time", 1, kPositive, "correlation time of gusts, s");
  if (!options.has_read("obstacles")) {
    obstacles = read_obstacles(options);
    obstacle_jitter = read_obstacle_jitter(options);
    options.need({"obstacle_jitter"}, !obstacles.empty(), "obstacles");
  }
  if (controller != Controller::kIdeal) read_law(*this);
  state_needs(options, *this);
}

std::vector<int> Settings::ages() const {
  std::vector<int> result(history);
  for (int i = 1; i < history; ++i) {
    const double share = square(i / (history - 1.0));
    result[i] = std::max(i, static_cast<int>(std::lround(history_span * share)));
  }
  return result;
}

void Settings::check() const {
  const double lift = Mixer<double>(vehicle).max_thrust() * action_scales.thrust[1];
  if (lift <= vehicle.mass * gravity) {
    throw std::invalid_argument(text("the vehicle cannot hover at this gravity: it lifts ", lift,
                                     " N and weighs ", vehicle.mass * gravity, " N"));
  }
  if (const double least = lift / action_scales.thrust[1] * action_scales.thrust[0];
      least >= vehicle.mass * gravity) {
    throw std::invalid_argument(text("the vehicle cannot come down: its idling motors lift ", least,
                                     " N, and it weighs ", vehicle.mass * gravity, " N"));
  }
  if (action_delay > 0 && action_delay_range.high > 0) {
    throw std::invalid_argument("give action_delay or action_delay_range, and set the other to 0");
  }
  if (grid.seats > 1 && grid.spacing <= 2 * vehicle.radius) {
    throw std::invalid_argument(text("grid_spacing must be over ", 2 * vehicle.radius,
                                     " m, or these drones would start in contact; got ",
                                     grid.spacing));
  }
  if (residuals) check_residuals(*this);
}

}  // namespace flybots
