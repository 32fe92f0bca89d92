// Reverse-mode differentiation of the recorded graph. The gradients become nodes of the same graph.
#pragma once

#include <stdexcept>

#include "symbol.hpp"

namespace flybots {

/// 1 / x, but 0 at 0: there a norm is taken to be flat, and an unselected branch stays finite.
inline Symbol inverse(Symbol x) { return select(x == 0.0, 0.0, 1.0 / x); }

/// The gradient with respect to a node's operands, given `gradient` in its `result`. Where two
/// operands tie, the first has it all, so a value at its limit is still free.
inline std::vector<Symbol> operand_gradients(const Node& node, Symbol result, Symbol gradient) {
  std::vector<Symbol> x;
  x.reserve(node.operands.size());
  for (const int operand : node.operands) x.push_back(Symbol::at(operand));
  const auto split = [gradient](SymbolMask first) {
    return std::vector{select(first, gradient, 0.0), select(first, 0.0, gradient)};
  };
  const std::string& code = node.code;
  if (code == "-$0") return {-gradient};
  if (code == "$0 + $1") return {gradient, gradient};
  if (code == "$0 - $1") return {gradient, -gradient};
  if (code == "$0 * $1") return {gradient * x[1], gradient * x[0]};
  if (code == "$0 / $1")
    return {gradient * inverse(x[1]), -(gradient * inverse(x[1])) * (x[0] * inverse(x[1]))};
  if (code == "select($0, $1, $2)") return {0.0, split({x[0]})[0], split({x[0]})[1]};
  if (code == "min($0, $1)") return split(x[0] <= x[1]);
  if (code == "max($0, $1)") return split(x[0] >= x[1]);
  if (code == "abs($0)") return {select(x[0] < 0.0, -gradient, select(x[0] > 0.0, gradient, 0.0))};
  if (code == "nearest_integer($0)") return {0.0};
  if (code == "sqrt($0)") return {select(result > 0.0, gradient * (0.5 / result), 0.0)};
  if (code == "exp($0)") return {gradient * result};
  if (code == "log($0)") return {gradient * inverse(x[0])};
  if (code == "tanh($0)") return {gradient * (1.0 - result * result)};
  if (code == "cos_turns($0)") return {-kTurn * gradient * sin_turns(x[0])};
  if (code == "atan2($0, $1)") {
    const Symbol scaled = gradient * inverse(x[0] * x[0] + x[1] * x[1]);
    return {scaled * x[1], -(scaled * x[0])};
  }
  throw std::logic_error("no derivative is known for " + code);
}

/// Given the gradient with respect to some nodes, adds those in all the nodes that they came from.
inline void sweep_back(std::map<int, Symbol>& gradients) {
  for (int id = gradients.empty() ? -1 : gradients.rbegin()->first; id >= 0; --id) {
    const Node node = graph().nodes[id];  // a copy, as the graph grows
    if (node.operands.empty() || gradients[id].is(0)) continue;
    const std::vector<Symbol> parts = operand_gradients(node, Symbol::at(id), gradients[id]);
    for (std::size_t i = 0; i < parts.size(); ++i) gradients[node.operands[i]] += parts[i];
  }
}

}  // namespace flybots
