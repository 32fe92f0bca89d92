#include "flybots/api/options.hpp"

#include <cmath>
#include <concepts>
#include <stdexcept>

#include "flybots/support/text.hpp"

namespace flybots {
namespace {

struct Spell {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(double value) const { return text(value); }
  std::string operator()(const std::string& value) const { return text("'", value, "'"); }
  std::string operator()(const std::vector<double>& values) const {
    return text("(", joined(values), ")");
  }
  std::string operator()(const Vehicle& /*value*/) const { return "a vehicle"; }
  std::string operator()(const Track& /*value*/) const { return "a track"; }
  std::string operator()(const SharedResiduals& /*value*/) const { return "residual models"; }
  std::string operator()(const SharedPath& /*value*/) const { return "a path"; }
};

struct Equal {
  bool operator()(const auto& /*a*/, const auto& /*b*/) const { return false; }
  template <std::equality_comparable T>
  bool operator()(const T& a, const T& b) const {
    return a == b;
  }
};

bool inside(double value, Range range) { return value >= range.low && value <= range.high; }

std::string spell_range(Range range) { return text(" from ", range.low, " to ", range.high); }

}  // namespace

template <class T, class Expected, class Valid>
T Options::read(Option option, Expected expected, Valid valid) {
  if (const auto found = given_.find(option.name); found != given_.end()) {
    const T* value = std::get_if<T>(&found->second);
    if (value == nullptr || !valid(*value)) {
      throw std::invalid_argument(
          text(option.name, " must be ", expected(), "; got ", std::visit(Spell{}, found->second)));
    }
    option.value = *value;
  }
  return std::get<T>(declared_.emplace_back(std::move(option)).value);
}

bool Options::flag(const char* name, bool fallback, const char* help, Tags tags) {
  return read<bool>(
      {name, "flag", fallback, help, tags}, [] { return "true or false"; },
      [](bool) { return true; });
}

int Options::integer(const char* name, int fallback, Range range, const char* help, Tags tags) {
  return static_cast<int>(read<double>(
      {name, "integer", static_cast<double>(fallback), help, tags},
      [&] { return "a whole number" + spell_range(range); },
      [range](double value) { return inside(value, range) && value == std::floor(value); }));
}

double Options::number(const char* name, double fallback, Range range, const char* help,
                       Tags tags) {
  return read<double>(
      {name, "number", fallback, help, tags}, [&] { return "a number" + spell_range(range); },
      [range](double value) { return inside(value, range); });
}

int Options::choice(const char* name, std::string_view fallback,
                    std::span<const std::string_view> choices, const char* help, Tags tags) {
  const auto index = [choices](const std::string& value) {
    return std::find(choices.begin(), choices.end(), value) - choices.begin();
  };
  return static_cast<int>(index(read<std::string>(
      {name, "choice", std::string(fallback), help, tags, {choices.begin(), choices.end()}},
      [&] { return "one of " + joined(choices); },
      [&](const std::string& value) { return index(value) < std::ssize(choices); })));
}

std::vector<double> Options::list(const char* name, std::vector<double> fallback, Range range,
                                  const char* help) {
  const std::size_t size = fallback.size();
  return read<std::vector<double>>(
      {name, "numbers", std::move(fallback), help},
      [&] { return text(size, " numbers", spell_range(range)); },
      [&](const std::vector<double>& values) {
        return values.size() == size && std::all_of(values.begin(), values.end(),
                                                    [&](double v) { return inside(v, range); });
      });
}

Range Options::interval(const char* name, Range fallback, Range range, const char* help) {
  const auto [low, high] = numbers<2>(name, {fallback.low, fallback.high}, range, help);
  if (low > high) {
    throw std::invalid_argument(
        text(name, " must give the lower number first; got (", low, ", ", high, ")"));
  }
  return {low, high};
}

template <class T>
T Options::read_object(const char* name, const char* preset, const char* help, Tags tags) {
  declared_.push_back({name, name, std::string(preset), help, tags});
  const auto found = given_.find(name);
  if (found == given_.end()) return {};
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  throw std::invalid_argument(
      text(name, " must be a ", name, "; got ", std::visit(Spell{}, found->second)));
}

Vehicle Options::vehicle(const char* preset, const char* help) {
  return read_object<Vehicle>("vehicle", preset, help, tag::kPolicy);
}

Track Options::track(const char* preset, const char* help) {
  return read_object<Track>("track", preset, help, tag::kPolicy | tag::kCourse);
}

std::vector<TrackObstacle> Options::obstacles(const char* help) {
  std::vector<TrackObstacle> all = read_object<Track>("obstacles", "", help, 0).obstacles;
  declared_.back().value = declared_.back().usual = SharedPath{};  // which reads as none
  return all;
}

Camera Options::camera(const char* help) {
  const auto as_camera = [](const std::vector<double>& v) {
    const auto side = [](double x) { return inside(x, {0, 1e6}) ? static_cast<int>(x) : 0; };
    return Camera{side(v[0]), side(v[1]), v[2], v[3], v[4]};
  };
  const auto [width, height, fov_deg, tilt_deg, far] = Camera{};
  const std::vector<double> usual{1.0 * width, 1.0 * height, fov_deg, tilt_deg, far};
  return as_camera(read<std::vector<double>>(
      {"camera", "camera", usual, help, tag::kPolicy | tag::kView}, [] { return "a camera"; },
      [&](const std::vector<double>& v) { return v.size() == 5 && as_camera(v).is_valid(); }));
}

SharedResiduals Options::residuals(const char* help) {
  return read<SharedResiduals>(
      {"residuals", "residuals", SharedResiduals{}, help}, [] { return "fitted residual models"; },
      [](const SharedResiduals&) { return true; });
}

SharedPath Options::path(const char* help) {
  return read<SharedPath>(
      {"path", "path", SharedPath{}, help},
      [] { return "a spline with one knot more than it has pieces"; },
      [](const SharedPath& path) {
        return !path || (!path->pieces.empty() && path->knots.size() == path->pieces.size() + 1 &&
                         path->knots.back() > 0);
      });
}

void Options::need(std::initializer_list<std::string_view> names, bool is_met,
                   const std::string& what) {
  if (is_met) return;
  for (Option& option : declared_) {
    const bool is_usual = std::visit(Equal{}, option.value, option.usual);
    if (std::ranges::count(names, option.name) > 0 && !is_usual)
      option.refusal = text(option.name, " would have no effect: it needs ", what);
  }
}

void Options::check_complete() const {
  std::vector<std::string> names;
  for (const Option& option : declared_) {
    names.push_back(option.name);
    if ((option.kind == "vehicle" || option.kind == "track") && !given_.contains(option.name)) {
      throw std::invalid_argument(text("the option ", option.name, " must be given"));
    }
  }
  for (const auto& [name, value] : given_) {
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      throw std::invalid_argument(text("unknown option '", name, "'; choose from ", joined(names)));
    }
  }
}

}  // namespace flybots
