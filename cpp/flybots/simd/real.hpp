// The scalar that this build of the engine steps with. A block is the kWidth drones of one Real.
#pragma once

#include "flybots/simd/scalar.hpp"

namespace flybots {

#if defined(FLYBOTS_REFERENCE)
using Real = double;
#else
using Real = Lane;
#endif

using Mask = MaskOf<Real>;
using Word = WordOf<Real>;
inline constexpr int kWidth = kWidthOf<Real>;

}  // namespace flybots
