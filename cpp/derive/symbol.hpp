// A scalar that records what is done to it, in a graph of operations.
#pragma once

#include <cstdint>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "flybots/simd/math.hpp"

namespace flybots {

/// An operation and its operands, which are earlier nodes. With no operands, `code` is a value.
struct Node {
  std::string code;  // C++, with $0, $1 and $2 for the operands
  std::vector<int> operands;

  auto operator<=>(const Node&) const = default;
};

struct Graph {
  /// The same operation on the same operands is the same node.
  int add(const Node& node) {
    const auto [place, is_new] = known.emplace(node, static_cast<int>(nodes.size()));
    if (is_new) nodes.push_back(node);
    return place->second;
  }

  std::vector<Node> nodes;
  std::map<Node, int> known;
  std::map<int, double> constants;
  bool takes_branches = true;
  std::vector<int> skipped;  // the masks of the branches that it did not take
};

inline Graph& graph() {
  static Graph only;
  return only;
}

/// Twice a double's size, so that a struct with a plain number in it shows by its own size.
struct Symbol {
  Symbol() = default;
  Symbol(double value) : constant(value) {}

  static Symbol at(int node) {
    Symbol result;
    const auto found = graph().constants.find(node);
    if (found != graph().constants.end()) return found->second;
    result.node = node;
    return result;
  }

  template <class... Operands>
  static Symbol of(const std::string& code, const Operands&... operands) {
    return at(graph().add({code, {operands.id()...}}));
  }

  [[nodiscard]] bool is(double value) const { return node < 0 && constant == value; }
  [[nodiscard]] int id() const {
    if (node >= 0) return static_cast<int>(node);
    std::ostringstream code;
    code << "Real(" << std::hexfloat << constant << ")";
    const int added = graph().add({code.str(), {}});
    graph().constants[added] = constant;
    return added;
  }

  Symbol& operator+=(Symbol other);
  Symbol& operator-=(Symbol other);
  Symbol& operator*=(Symbol other);
  Symbol& operator/=(Symbol other);

  double constant = 0;
  std::int64_t node = -1;  // negative for a constant
};

struct SymbolMask {
  Symbol truth;

  friend SymbolMask operator&&(SymbolMask a, SymbolMask b) {
    return {Symbol::of("$0 && $1", a.truth, b.truth)};
  }
  friend SymbolMask operator||(SymbolMask a, SymbolMask b) {
    return {Symbol::of("$0 || $1", a.truth, b.truth)};
  }
  friend SymbolMask operator!(SymbolMask a) { return {Symbol::of("!$0", a.truth)}; }
};

inline bool any(SymbolMask mask) {
  if (!graph().takes_branches) graph().skipped.push_back(mask.truth.id());
  return graph().takes_branches;
}

inline Symbol operator-(Symbol a) { return a.node < 0 ? -a.constant : Symbol::of("-$0", a); }

inline Symbol operator+(Symbol a, Symbol b) {
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  return Symbol::of("$0 + $1", a, b);
}

inline Symbol operator-(Symbol a, Symbol b) {
  if (a.is(0) || b.is(0)) return a.is(0) ? -b : a;
  return Symbol::of("$0 - $1", a, b);
}

inline Symbol operator*(Symbol a, Symbol b) {
  if (a.is(0) || b.is(0)) return 0.0;
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  return Symbol::of("$0 * $1", a, b);
}

inline Symbol operator/(Symbol a, Symbol b) { return Symbol::of("$0 / $1", a, b); }

inline Symbol& Symbol::operator+=(Symbol other) { return *this = *this + other; }
inline Symbol& Symbol::operator-=(Symbol other) { return *this = *this - other; }
inline Symbol& Symbol::operator*=(Symbol other) { return *this = *this * other; }
inline Symbol& Symbol::operator/=(Symbol other) { return *this = *this / other; }

inline SymbolMask operator<(Symbol a, Symbol b) { return {Symbol::of("$0 < $1", a, b)}; }
inline SymbolMask operator<=(Symbol a, Symbol b) { return {Symbol::of("$0 <= $1", a, b)}; }
inline SymbolMask operator==(Symbol a, Symbol b) { return {Symbol::of("$0 == $1", a, b)}; }
inline SymbolMask operator>(Symbol a, Symbol b) { return b < a; }
inline SymbolMask operator>=(Symbol a, Symbol b) { return b <= a; }

inline Symbol select(SymbolMask mask, Symbol yes, Symbol no) {
  return yes.id() == no.id() ? yes : Symbol::of("select($0, $1, $2)", mask.truth, yes, no);
}

inline Symbol min(Symbol a, Symbol b) { return Symbol::of("min($0, $1)", a, b); }
inline Symbol max(Symbol a, Symbol b) { return Symbol::of("max($0, $1)", a, b); }
inline Symbol abs(Symbol a) { return Symbol::of("abs($0)", a); }
inline Symbol nearest_integer(Symbol a) { return Symbol::of("nearest_integer($0)", a); }
inline Symbol sqrt(Symbol a) { return Symbol::of("sqrt($0)", a); }
inline Symbol exp(Symbol a) { return Symbol::of("exp($0)", a); }
inline Symbol log(Symbol a) { return Symbol::of("log($0)", a); }
inline Symbol tanh(Symbol a) { return Symbol::of("tanh($0)", a); }
inline Symbol atan2(Symbol y, Symbol x) { return Symbol::of("atan2($0, $1)", y, x); }
inline Symbol cos_turns(Symbol a) { return Symbol::of("cos_turns($0)", a); }

}  // namespace flybots

template <>
struct Eigen::NumTraits<flybots::Symbol> : Eigen::GenericNumTraits<double> {
  using Real = flybots::Symbol;
  using NonInteger = flybots::Symbol;
  using Nested = flybots::Symbol;
  using Literal = flybots::Symbol;
};
