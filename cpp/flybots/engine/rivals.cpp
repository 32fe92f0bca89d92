#include "flybots/engine/rivals.hpp"

#include "flybots/geometry/placement.hpp"

namespace flybots {
namespace {

constexpr std::array kTrafficHorizons{0.0, 0.15, 0.3};  // s
constexpr double kTrafficScale = 5;                     // radii

}  // namespace

Rivals::Rivals(const Settings& settings, Storage& storage)
    : settings_(settings), jet_(settings.vehicle) {
  if (settings.grid.seats == 1) return;
  seats_ = storage.allocate<Rival<Real>>();
  storage.name("is_present", seats_, seats_[0].is_present);
}

[[gnu::flatten]] void Rivals::find_gaps(const Block* drones, std::span<Move> moves) const {
  for (Move& move : moves) move.gap = Move::kAlone;
  for (std::size_t one = 1; one < moves.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      const Real distance =
          closest_approach<Real>(moves[one].from - moves[other].from,
                                 drones[one].state.position - drones[other].state.position);
      const Real gap = select(moves[one].score.live && moves[other].score.live,
                              distance - 2 * settings_.vehicle.radius, Real(Move::kAlone));
      moves[one].gap = min(moves[one].gap, gap);
      moves[other].gap = min(moves[other].gap, gap);
    }
  }
}

template <class Run>
[[gnu::flatten, gnu::noinline]] void Rivals::meet(std::size_t first, const Block* drones,
                                                  const Airframes& airframes, Wind& wind,
                                                  Run& run) {
  const int count = settings_.grid.seats;
  Rival<Real>* seats = seats_.row(first);
  for (int seat = 0; seat < count; ++seat) {
    seats[seat].position = drones[seat].state.position;
    seats[seat].velocity = drones[seat].state.velocity;
  }
  if (!settings_.downwash) return;
  for (int seat = 0; seat < count; ++seat)
    run.reset(wind.downwash(first + seat), Vec3<Real>(Vec3<Real>::Zero()));
  Jet<Real> jet;
  [[maybe_unused]] const auto scope = run.watch_locals(jet);
  for (int upper = 0; upper < count; ++upper) {
    run(stage<find_jet<Real>>, jet_, airframes[first + upper], drones[upper].state, jet);
    for (int lower = 0; lower < count; ++lower) {
      if (lower == upper) continue;
      run(stage<add_downwash<Real>>, jet_, seats[upper].is_present, jet,
          drones[lower].state.position, wind.downwash(first + lower));
    }
  }
}

template void Rivals::meet(std::size_t, const Block*, const Airframes&, Wind&, const Direct&);
template void Rivals::meet(std::size_t, const Block*, const Airframes&, Wind&, Tape&);

void Rivals::read_cost(Options& options) {
  cost_weight_ = options.number("rivals", 0, kNotNegative,
                                "for each step and m^2 within rival_margin of a rival");
  cost_margin_ = options.number("rival_margin", 0, kNotNegative, "m");
}

[[gnu::noinline]] void Rivals::add_cost(std::size_t block, const State<Real>& state,
                                        CostWriter cost) const {
  const Real range = 2 * settings_.vehicle.radius + cost_margin_;
  crowd(block).for_each_rival([&](const Rival<Real>& rival) {
    if (any((rival.position - state.position).squaredNorm() < square(range)))
      cost.times(cost_weight_).add(stage<rival_cost<Real>>, rival, range, state);
  });
}

std::vector<Slice> Rivals::slices() const {
  std::vector<Slice> result;
  if (settings_.rivals_observed > 0) {
    result.push_back({"rivals",
                      6 * settings_.rivals_observed,
                      "for each of the nearest rivals, the nearest first: its position (m) and its "
                      "velocity (m/s) minus the drone's, body frame; a missing one is at (-20, 0, "
                      "0), at rest",
                      {10}});
  }
  if (settings_.observe_traffic) {
    result.push_back(
        {"traffic",
         4 * kTrafficHorizons.size(),
         text("with lengths in units of ", kTrafficScale * settings_.vehicle.radius,
              " m: after all have coasted for 0, 0.15 and 0.3 s, the sum of (the offset in the "
              "body frame, 1) x exp(-offset^2 / 2) over every rival within 6"),
         {0.3}});
  }
  return result;
}

[[gnu::flatten, gnu::noinline]] void Rivals::observe(std::size_t block, const State<Real>& truth,
                                                     FrameWriter out) const {
  observe_nearest(crowd(block), truth, out);
  if (settings_.observe_traffic) observe_traffic(crowd(block), truth, out);
}

void Rivals::observe_nearest(const Crowd& crowd, const State<Real>& truth, FrameWriter& out) const {
  constexpr double kTaken = 1e30;
  std::array<Real, kMaxSeats> distances2;
  for (std::size_t seat = 0; seat < crowd.seats.size(); ++seat) {
    const Rival<Real>& rival = crowd.seats[seat];
    const Real distance2 = (rival.position - truth.position).squaredNorm();
    distances2[seat] =
        seat == crowd.own_seat ? kTaken : select(rival.is_present > 0.0, distance2, Real(kTaken));
  }
  for (int n = 0; n < settings_.rivals_observed; ++n) {
    Real least = kTaken;
    for (std::size_t seat = 0; seat < crowd.seats.size(); ++seat)
      least = min(distances2[seat], least);
    Rival<Real> nearest{Vec3<Real>::Zero(), Vec3<Real>::Zero(), 0.0};
    Mask seeking = least < kTaken;
    for (std::size_t seat = 0; seat < crowd.seats.size(); ++seat) {
      const Mask here = seeking && distances2[seat] == least;
      copy_lanes(here, crowd.seats[seat], nearest);
      distances2[seat] = select(here, Real(kTaken), distances2[seat]);
      seeking = seeking && !here;
    }
    out.add(stage<see_rival<Real>>, nearest, truth);
  }
}

void Rivals::observe_traffic(const Crowd& crowd, const State<Real>& truth, FrameWriter& out) const {
  for (const double horizon : kTrafficHorizons) {
    const Probe<Real> probe{horizon, 1 / (kTrafficScale * crowd.radius)};
    Vec4<Real> sum = Vec4<Real>::Zero();
    const Tape::Scope scope(out.tape, sum);
    crowd.for_each_rival([&](const Rival<Real>& rival) {
      const Vec3<Real> ahead = rival.position + rival.velocity * Real(horizon);
      out.run(stage<probe_point<Real>>, probe, ahead, rival.is_present, truth, sum);
    });
    out.add(stage<see_proximity<Real>>, truth, sum);
  }
}

}  // namespace flybots
