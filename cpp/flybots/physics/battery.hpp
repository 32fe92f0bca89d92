// A lithium-polymer cell, after Bauersfeld and Scaramuzza (2022). Power and energy are for each
// cell and each Ah of its capacity.
#pragma once

#include "flybots/physics/rotors.hpp"

namespace flybots {

template <class S>
struct Cell {
  S spent = 0.0;               // in this episode, kJ
  S polarisation = 0.0;        // V
  S voltage = kFullCellVolts;  // as expected halfway through the next physics step
};

template <class S>
Cell<S> select(MaskOf<S> mask, const Cell<S>& yes, const Cell<S>& no) {
  return {select(mask, yes.spent, no.spent), select(mask, yes.polarisation, no.polarisation),
          select(mask, yes.voltage, no.voltage)};
}

template <class S>
S cell_power(const Airframe<S>& airframe, const Extras<S>& extras, const Vec4<S>& speeds) {
  return extras.cell_load * airframe.thrust_coefficient * speeds.cwiseProduct(speeds).dot(speeds);
}

/// Under more power than it can give, a cell falls to half its voltage.
template <class S>
S cell_voltage(const Extras<S>& extras, const Cell<S>& cell, S power) {
  constexpr double kFlat = 1e-3;
  const S spent = extras.spent_before + cell.spent;
  const S rested = kFullCellVolts + spent * (-0.110218 + spent * (0.0103368 - spent * 4.37776e-4));
  const S unloaded = max(rested - cell.polarisation, S(kFlat));
  return 0.5 * (unloaded + sqrt(max(square(unloaded) - 0.044 * power, S(0.0))));
}

template <class S>
void clip_commands(const ExtraConstants<S>& nominal, const Cell<S>& cell, const Vec4<S>& commands,
                   Vec4<S>& allowed) {
  const S top = nominal.speed_per_volt * cell.voltage;
  allowed = commands.unaryExpr([&](const S& command) { return min(command, top); });
}
FLYBOTS_DIFFERENTIATE(clip_commands);

/// For a mixer's commands. Clipped, they would leave it no torque at full throttle.
template <class S>
void shrink_commands(const ExtraConstants<S>& nominal, const Cell<S>& cell, const Vec4<S>& commands,
                     Vec4<S>& allowed) {
  const S top = nominal.speed_per_volt * cell.voltage;
  const S greatest = max(max(commands[0], commands[1]), max(commands[2], commands[3]));
  allowed = commands * min(S(1.0), top / max(greatest, S(1e-3)));
}
FLYBOTS_DIFFERENTIATE(shrink_commands);

/// Takes the cell through one physics step, at whose end the rotors have these `speeds`.
template <class S>
void draw_power(const Constants<S>& constants, const ExtraConstants<S>& nominal,
                const Airframe<S>& airframe, const Extras<S>& extras, const Drive<S>& drive,
                const Vec4<S>& speeds, Cell<S>& cell) {
  const S decay = min(airframe.motor_decay, extras.motor_decay_down);
  const S power = cell_power<S>(airframe, extras, speeds + (speeds - drive.speeds) * decay);
  cell.polarisation += (0.00104846 * power - cell.polarisation) * nominal.cell_settling;
  cell.spent += power * (1e-3 * constants.step);
  // Voltage and speed set each other. With no motor lag, whole corrections would ring.
  cell.voltage += (cell_voltage(extras, cell, power) - cell.voltage) * (0.25 + 0.75 * decay);
}
FLYBOTS_DIFFERENTIATE(draw_power);

}  // namespace flybots
