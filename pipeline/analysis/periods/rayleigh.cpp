#include "pipeline/analysis/periods/rayleigh.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>

namespace hd::periods {
namespace {

/// Frequencies that are summed side by side.
constexpr int block = 128;

std::complex<double> phasor(double turns) {
    return std::polar(1.0, 2 * std::numbers::pi * (turns - std::floor(turns)));
}

/// One pulse's phasor at each frequency of a block is that at the block's first, times one that never changes.
struct Phasors {
    std::complex<double> first, to_next_block;
    std::array<float, block> real{}, imaginary{};
};

}  // namespace

std::vector<double> rayleigh_peaks(const Folding& folding, double low_hz, double high_hz, std::size_t count) {
    if (folding.stretches.empty()) return {};
    const double step_hz = 1 / (oversampling * folding.longest_s), first_hz = low_hz - step_hz;
    std::vector<Phasors> pulses;
    for (const double time_s : folding.times_s) {
        Phasors& own = pulses.emplace_back(phasor(first_hz * time_s), phasor(block * step_hz * time_s));
        const std::complex<double> step = phasor(step_hz * time_s);
        std::complex<double> turned = 1;
        for (int k = 0; k < block; ++k, turned *= step) {
            own.real[k] = static_cast<float>(turned.real());
            own.imaginary[k] = static_cast<float>(turned.imag());
        }
    }

    std::multimap<float, double> peaks;  // frequencies by power
    float least = 0;
    std::array<float, block + 2> powers{};  // with the last two of the block before
    const auto trials = static_cast<std::int64_t>((high_hz - first_hz) / step_hz) + 2;
    for (std::int64_t done = 0; done < trials; done += block) {
        powers = {powers[block], powers[block + 1]};
        for (const auto& [first, end] : folding.stretches) {
            std::array<float, block> real{}, imaginary{};
            for (Phasors& own : std::span(pulses).subspan(first, end - first)) {
                const std::complex<float> start(own.first);
                for (int k = 0; k < block; ++k) {
                    real[k] += start.real() * own.real[k] - start.imag() * own.imaginary[k];
                    imaginary[k] += start.real() * own.imaginary[k] + start.imag() * own.real[k];
                }
                own.first *= own.to_next_block;
            }
            const float scale = 1 / static_cast<float>(end - first);
            for (int k = 0; k < block; ++k) powers[k + 2] += scale * (real[k] * real[k] + imaginary[k] * imaginary[k]);
        }
        for (int k = done == 0 ? 2 : 1; k <= block && done + k <= trials; ++k) {
            const float before = powers[k - 1], own = powers[k], after = powers[k + 1];
            if (own < 0.9F * least || own <= before || own < after) continue;
            const float offset = (after - before) / (2 * (2 * own - before - after));  // of the parabola's top
            const float power = own + offset * (after - before) / 4;
            if (power <= least) continue;
            peaks.emplace(power, first_hz + step_hz * (static_cast<double>(done + k - 2) + offset));
            if (peaks.size() <= count) continue;
            peaks.erase(peaks.begin());
            least = peaks.begin()->first;
        }
    }
    std::vector<double> freqs_hz;
    for (const auto& [power, freq_hz] : peaks) freqs_hz.push_back(freq_hz);
    return freqs_hz;
}

}  // namespace hd::periods
