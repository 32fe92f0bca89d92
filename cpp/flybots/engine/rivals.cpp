#include "flybots/engine/rivals.hpp"

#include "flybots/course/placement.hpp"
#include "flybots/tasks/feeler.hpp"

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

[[gnu::flatten, gnu::noinline]] void Rivals::meet(std::size_t first, const Block* drones,
                                                  const Airframes& airframes, Wind& wind) {
  const int count = settings_.grid.seats;
  Rival<Real>* seats = seats_.row(first);
  for (int seat = 0; seat < count; ++seat) {
    seats[seat].position = drones[seat].state.position;
    seats[seat].velocity = drones[seat].state.velocity;
  }
  if (!settings_.downwash) return;
  for (int seat = 0; seat < count; ++seat) wind.downwash(first + seat).setZero();
  for (int upper = 0; upper < count; ++upper) {
    const State<Real>& state = drones[upper].state;
    const Vec3<Real> up = state.attitude.toRotationMatrix().col(2);
    const Real speed =
        jet_.induced_speed(rotor_thrusts(airframes[first + upper], state.rotor_speeds).sum());
    for (int lower = 0; lower < count; ++lower) {
      if (lower == upper) continue;
      const Real share = jet_.share_at<Real>(seats[lower].position - state.position, up);
      wind.downwash(first + lower) -=
          up * select(seats[upper].is_present > 0.0, speed * share, Real(0.0));
    }
  }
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
  Vec4<Real> own = Vec4<Real>::Zero();
  Vec4<Real>& field = out.tape != nullptr ? out.tape->sum() : own;
  for (const double horizon : kTrafficHorizons) {
    const Feeler<Real> feeler{horizon, 1 / (kTrafficScale * crowd.radius)};
    crowd.for_each_rival([&](const Rival<Real>& rival) {
      const Vec3<Real> ahead = rival.position + rival.velocity * Real(horizon);
      out.run(stage<feel_point<Real>>, feeler, ahead, rival.is_present, truth, field);
    });
    out.add(stage<see_field<Real>>, truth, field);
  }
}

}  // namespace flybots
