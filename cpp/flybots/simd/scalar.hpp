// The vocabulary that lets one template serve both scalars: `double`, one drone, and `Lane`, many.
#pragma once

#include <Eigen/Core>
#include <Eigen/Geometry>
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "flybots/simd/lane.hpp"

namespace flybots {

template <class S>
inline constexpr bool kIsLane = std::is_same_v<S, Lane>;
template <class S>
inline constexpr int kWidthOf = kIsLane<S> ? kLaneWidth : 1;
template <class S>
using MaskOf = decltype(std::declval<S>() < std::declval<S>());
template <class S>
using WordOf = std::conditional_t<kIsLane<S>, WordLane, std::uint32_t>;
/// What one lane holds.
template <class S>
using NumberOf = std::conditional_t<kIsLane<S>, float, double>;

template <class S>
using Vec3 = Eigen::Matrix<S, 3, 1>;
template <class S>
using Vec4 = Eigen::Matrix<S, 4, 1>;
template <class S>
using Mat3 = Eigen::Matrix<S, 3, 3>;
template <class S>
using Quat = Eigen::Quaternion<S>;

/// How many `Number`s a `T` is made of.
template <class T, class Number>
constexpr int count_in() {
  constexpr std::size_t kBytes = sizeof(T);
  return kBytes / sizeof(Number);
}

using std::abs;
using std::sqrt;
inline double min(double a, double b) { return a < b ? a : b; }
inline double max(double a, double b) { return a > b ? a : b; }
inline double select(bool mask, double yes, double no) { return mask ? yes : no; }
inline std::uint32_t select(bool mask, std::uint32_t yes, std::uint32_t no) {
  return mask ? yes : no;
}
inline std::uint32_t bits(bool mask) { return mask ? 1U : 0U; }
inline double to_real(std::uint32_t word) { return static_cast<std::int32_t>(word); }
inline std::uint32_t to_word(double a) { return static_cast<std::int32_t>(a); }

inline bool any(bool mask) { return mask; }
inline bool any(LaneMask mask) { return bits(mask) != 0; }

/// The mask whose `bits` are these.
template <class S>
MaskOf<S> mask_from(std::uint32_t lanes) {
  if constexpr (kIsLane<S>) {
    return lane_mask(lanes);
  } else {
    return (lanes & 1U) != 0;
  }
}

/// Calls `visit(i)` for each lane i that the mask has set.
template <class Mask, class Visit>
void for_each_lane(Mask mask, Visit visit) {
  for (std::uint32_t left = bits(mask); left != 0; left &= left - 1) visit(std::countr_zero(left));
}

inline double get_lane(double a, int /*lane*/) { return a; }
inline double get_lane(const Lane& a, int lane) { return a.values[lane]; }
inline std::uint32_t get_lane(std::uint32_t a, int /*lane*/) { return a; }
inline std::uint32_t get_lane(const WordLane& a, int lane) { return a[lane]; }
inline void set_lane(double& a, int /*lane*/, double value) { a = value; }
inline void set_lane(Lane& a, int lane, double value) {
  a.values[lane] = static_cast<float>(value);
}
inline void set_lane(std::uint32_t& a, int /*lane*/, std::uint32_t value) { a = value; }
inline void set_lane(WordLane& a, int lane, std::uint32_t value) { a[lane] = value; }

template <class S>
Eigen::Vector3d point_of(const Vec3<S>& all, int lane) {
  return {get_lane(all.x(), lane), get_lane(all.y(), lane), get_lane(all.z(), lane)};
}

inline std::array<double, 3> as_triple(const Eigen::Vector3d& vector) {
  return {vector.x(), vector.y(), vector.z()};
}

template <class S, int N>
Eigen::Matrix<S, N, 1> select(MaskOf<S> mask, const Eigen::Matrix<S, N, 1>& yes,
                              const Eigen::Matrix<S, N, 1>& no) {
  return yes.binaryExpr(no, [mask](const S& a, const S& b) { return select(mask, a, b); });
}

template <class S>
S clamp(S value, std::type_identity_t<S> low, std::type_identity_t<S> high) {
  return min(max(value, low), high);
}

template <class S, int N>
Eigen::Matrix<S, N, 1> clamp_each(const Eigen::Matrix<S, N, 1>& vector,
                                  std::type_identity_t<S> limit) {
  return vector.unaryExpr([limit](const S& value) { return clamp(value, -limit, limit); });
}

template <class S>
S square(S value) {
  return value * value;
}

/// Eigen fills a `Zero` or `Constant` of this size in a loop, for which GCC keeps the whole of any
/// struct around it out of the registers.
template <class S>
Vec4<S> four_of(std::type_identity_t<S> value) {
  return {value, value, value, value};
}

template <class S>
S least(const Vec4<S>& v) {
  return min(min(v[0], v[1]), min(v[2], v[3]));
}

template <class S>
S greatest(const Vec4<S>& v) {
  return max(max(v[0], v[1]), max(v[2], v[3]));
}

/// For a struct of scalars alone.
template <class T, class S>
T zeros() {
  T result;
  std::fill_n(reinterpret_cast<S*>(&result), count_in<T, S>(), S(0.0));
  return result;
}

/// The same vector for every drone.
template <class S, std::size_t N>
Eigen::Matrix<S, static_cast<int>(N), 1> broadcast(const std::array<double, N>& values) {
  return Eigen::Matrix<double, static_cast<int>(N), 1>(values.data()).template cast<S>();
}

}  // namespace flybots
