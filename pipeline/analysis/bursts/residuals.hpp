#pragma once

// What is left in the data once a model is taken off.

#include <optional>

#include "pipeline/analysis/bursts/model.hpp"

namespace hd::bursts {

/// A component that resembles a box of this S/N, `width_s` long. Its arrival is left at 0.
Component component_like(double low_mhz, double high_mhz, double width_s, double snr, const Grid& grid);

/// The brightest box of time and frequency within `times`, along the model's DM, if it could be a component.
std::optional<Component> brightest_left(const Model& model, const Grid& grid, const Rendering& rendering,
                                        Interval times, double noise);

/// The DM at which the data show the most structure that is finer than the model, if that is well under the model's.
/// One tilted component can pass for several that drift.
std::optional<double> sharper_dm(const Model& model, const Grid& grid, Interval times, double noise);

/// The variance under the burst over that of the weights, where it is plainly above 1: a bright burst brings its own
/// noise. It comes from the differences of neighbouring rows, which a poor model hardly changes.
double noise_under_burst(const Grid& grid, const Rendering& rendering);

/// The same for the sums over a band and `width_s`, outside `signal`, which red noise and interference raise.
double noise_of_sums(const Grid& grid, double low_mhz, double high_mhz, double width_s, Interval signal);

/// The times at which the model would disturb a measurement of the channels' noise.
std::optional<Interval> bright_times(const Grid& grid, const Rendering& rendering);

}  // namespace hd::bursts
