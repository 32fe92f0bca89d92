// Runs a stage on symbols, and writes its derivative as straight-line C++.
#pragma once

#include <algorithm>
#include <ostream>
#include <set>
#include <string>
#include <type_traits>
#include <utility>

#include "flybots/autodiff/stage.hpp"
#include "flybots/support/text.hpp"
#include "reverse.hpp"

namespace flybots {

/// A stage's argument or, last, what it returns.
struct Argument {
  Role role;
  std::vector<Symbol> before;
  std::vector<Symbol> after;
};

template <class T>
constexpr std::size_t count_symbols() {
  static_assert(sizeof(T) % sizeof(Symbol) == 0,
                "a stage's arguments must be made of its scalar alone");
  return count_in<T, Symbol>();
}

template <class Parameter>
Argument make_argument(std::size_t index) {
  using T = std::remove_cvref_t<Parameter>;
  Argument argument{std::is_reference_v<Parameter> ? Role::kVariable : Role::kStopGradient, {}, {}};
  if constexpr (requires { T::kRole; }) argument.role = T::kRole;
  for (std::size_t i = 0; i < count_symbols<T>(); ++i) {
    const char* source = argument.role == Role::kConstant ? "places" : "arguments";
    argument.before.push_back(Symbol::of(text(source, "[", index, "][", i, "]")));
  }
  argument.after = argument.before;
  return argument;
}

template <class Result, class... Parameters>
std::vector<Argument> trace(Result (*function)(Parameters...), bool takes_branches) {
  graph() = {};
  graph().takes_branches = takes_branches;
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    std::vector<Argument> all{make_argument<Parameters>(I)...};
    const auto call = [&] {
      return function(*reinterpret_cast<std::remove_cvref_t<Parameters>*>(all[I].after.data())...);
    };
    if constexpr (std::is_void_v<Result>) {
      call();
    } else if constexpr (std::is_same_v<Result, Symbol>) {
      all.push_back({Role::kVariable, {Symbol()}, {call()}});
    } else {
      const Result row = call();
      all.push_back({Role::kVariable, std::vector<Symbol>(row.size()), {row.begin(), row.end()}});
    }
    return all;
  }(std::index_sequence_for<Parameters...>{});
}

/// Each place that gets a new gradient, and that gradient. A variable's place holds the gradient
/// with respect to its value after the stage, and is left with the gradient with respect to its
/// value before.
inline std::map<std::string, int> new_gradients(const std::vector<Argument>& arguments) {
  const auto for_each_variable = [&](const auto& visit) {
    for (std::size_t a = 0; a < arguments.size(); ++a) {
      if (arguments[a].role != Role::kVariable) continue;
      for (std::size_t i = 0; i < arguments[a].before.size(); ++i) {
        visit(text("places[", a, "][", i, "]"), arguments[a].before[i], arguments[a].after[i]);
      }
    }
  };
  std::map<int, Symbol> gradients;
  for_each_variable([&](const std::string& place, Symbol /*before*/, Symbol after) {
    gradients[after.id()] += Symbol::of(place);
  });
  sweep_back(gradients);
  std::map<std::string, int> result;
  for_each_variable([&](const std::string& place, Symbol before, Symbol /*after*/) {
    const int gradient = (before.node < 0 ? Symbol(0.0) : gradients[before.id()]).id();
    if (gradient != Symbol::of(place).id()) result[place] = gradient;
  });
  return result;
}

inline std::set<int> nodes_needed(const std::map<std::string, int>& results) {
  std::set<int> needed(graph().skipped.begin(), graph().skipped.end());
  for (const auto& [place, node] : results) needed.insert(node);
  for (int id = static_cast<int>(graph().nodes.size()); id-- > 0;) {
    if (needed.contains(id))
      needed.insert(graph().nodes[id].operands.begin(), graph().nodes[id].operands.end());
  }
  return needed;
}

/// A comparison follows its operands at once, so that one value waits for the gradients, not two.
inline std::vector<int> in_order_of_work(const std::set<int>& nodes) {
  std::vector<int> order(nodes.begin(), nodes.end());
  std::ranges::sort(order, {}, [](int id) {
    const auto& [code, operands] = graph().nodes[id];
    return std::pair(code == "$0 <= $1" ? std::ranges::max(operands) : id, id);
  });
  return order;
}

/// A value is named where it is used, so that the compiler loads it no sooner.
inline std::string spell(int id, const std::map<int, std::string>& values) {
  return values.contains(id) ? values.at(id) : text("v", id);
}

/// The statements that take gradients back through what was last traced. What they read of the
/// arguments is added to `kept`. Where a skipped branch is needed after all, they run `fallback`.
inline std::string write_body(const std::vector<Argument>& arguments,
                              std::vector<std::string>& kept, const std::string& fallback) {
  std::map<std::string, int> results = new_gradients(arguments);
  std::set<int> pending = nodes_needed(results);
  std::map<int, std::string> values;
  std::string body;
  // Each gradient is stored as soon as nothing needs what was in its place, which frees a register.
  const auto store = [&](const std::pair<std::string, int>& result) {
    const auto& [place, node] = result;
    const int old = Symbol::of(place).id();
    const auto needs_old = [&](int id) {
      return std::ranges::count(graph().nodes[id].operands, old) > 0 ||
             std::ranges::count(graph().skipped, id) > 0;
    };
    const auto moves_old = [&](const auto& other) { return other.second == old; };
    if (pending.contains(node) || std::ranges::any_of(pending, needs_old) ||
        std::ranges::any_of(results, moves_old))
      return false;
    body += text("  ", place, " = ", spell(node, values), ";\n");
    return true;
  };
  for (const int id : in_order_of_work(pending)) {
    std::erase_if(results, store);
    pending.erase(id);
    auto [code, operands] = graph().nodes[id];
    if (code.starts_with("arguments")) {
      if (std::ranges::count(kept, code) == 0) kept.push_back(code);
      code = text("kept[", std::ranges::find(kept, code) - kept.begin(), "]");
    }
    if (operands.empty()) {
      values[id] = code;
      continue;
    }
    for (std::size_t i = 0; i < operands.size(); ++i)
      code.replace(code.find(text("$", i)), 2, spell(operands[i], values));
    body += text("  const auto v", id, " = ", code, ";\n");
    if (std::ranges::count(graph().skipped, id) > 0)
      body += text("  if (any(v", id, ")) return ", fallback, ";\n");
  }
  std::string stores;  // after every load, as a gradient may come from another's place
  for (const auto& [place, node] : results) {
    body += text("  const Real gradient", stores.size(), " = ", spell(node, values), ";\n");
    stores += text("  ", place, " = gradient", stores.size(), ";\n");
  }
  return body + stores;
}

/// A stage with branches gets two versions, so that its rare work costs nothing as a rule.
template <class Function>
void write_derivative(const std::string& name, Function* function, std::ostream& header,
                      std::ostream& source) {
  const std::string type = text("Derivative<", name, "<Real>>");
  const char* parameters = "(Real* const* places, [[maybe_unused]] const Real* kept)";
  std::vector<std::string> kept;
  const std::vector<Argument> arguments = trace(function, false);
  const std::string usual = write_body(arguments, kept, name + "_in_full(places, kept)");
  if (!graph().skipped.empty()) {
    source << "[[gnu::flatten, gnu::noinline]] static void " << name << "_in_full" << parameters
           << " {\n"
           << write_body(trace(function, true), kept, "") << "}\n\n";
  }
  source << "[[gnu::flatten]] void " << type << "::pull_back" << parameters << " {\n"
         << usual << "}\n\n";

  std::vector<std::string> roles;
  std::vector<std::size_t> sizes;
  for (const Argument& argument : arguments) {
    roles.push_back(text("Role{", static_cast<int>(argument.role), "}"));
    sizes.push_back(argument.before.size());
  }
  header << "template <>\nstruct " << type << " {\n"
         << "  static constexpr std::array kRoles{" << joined(roles) << "};\n"
         << "  static constexpr std::array kSizes{" << joined(sizes) << "};\n"
         << "  static constexpr int kKept = " << kept.size() << ";\n"
         << "  static void pull_back" << parameters << ";\n"
         << "  static void keep([[maybe_unused]] const Real* const* arguments, [[maybe_unused]] "
            "Real* kept) {\n";
  for (std::size_t i = 0; i < kept.size(); ++i)
    header << "    kept[" << i << "] = " << kept[i] << ";\n";
  header << "  }\n};\n\n";
}

}  // namespace flybots
