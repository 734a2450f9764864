#pragma once

// Seeded inputs for the tests and the benchmark.

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "hd/hit.hpp"

namespace inputs {

constexpr float full_delay = 1.2e-3F;

/// Hits in pulses. The members of a pulse lie within `scatter` widths of its sweep.
struct Sky {
    int pulses = 100;
    int members = 10;
    double start = 0;
    double seconds = 10;
    double dm_max = 3000;
    double scatter = 3;
    int octaves = 12;  ///< of width, from 64 us
    int bands = 8;     ///< 1 for the full band, 8 for overlapping parts down to eighths, 0 for any edges
};

inline std::vector<hd::Hit> hits(const Sky& sky, unsigned seed) {
    std::mt19937_64 random(seed);
    const auto uniform = [&] { return std::uniform_real_distribution<>()(random); };
    const auto delay = [](double share) { return static_cast<float>(full_delay * share * (2 + share) / 3); };
    std::vector<hd::Hit> hits;
    for (int pulse = 0; pulse < sky.pulses; ++pulse) {
        const double time = sky.start + sky.seconds * uniform();
        const double dm = sky.dm_max * uniform();
        const double width = 64e-6 * std::exp2((sky.octaves - 2) * uniform());
        for (int member = 0; member < sky.members; ++member) {
            const unsigned parts = sky.bands > 1 ? 1U << (random() % 4) : 1;
            const double top =
                sky.bands == 0 ? uniform() : 0.5 * static_cast<double>(random() % (2 * parts - 1)) / parts;
            const double bottom = sky.bands == 0 ? top + (1 - top) * uniform() : top + 1.0 / parts;
            hd::Hit hit{.width = static_cast<float>(width * std::exp2(2 * uniform())),
                        .snr = static_cast<float>(6 + std::round(4000 * uniform()) / 100),
                        .delay_top = delay(top),
                        .delay_bottom = delay(bottom)};
            const double reach = sky.scatter * hit.width;
            const double error = reach * (2 * uniform() - 1) * 2 * parts / full_delay;
            hit.dm = static_cast<float>(std::abs(dm + error));
            hit.time = time + reach * (2 * uniform() - 1) - (hit.dm - dm) * (hit.delay_top + hit.delay_bottom) / 2;
            hits.push_back(hit);
        }
    }
    return hits;
}

/// Gaussian blobs of unit variance with centres in a box. Point i belongs to blob i % blobs.
inline std::vector<float> blobs(std::size_t count, std::size_t dimensions, std::size_t blobs, double box,
                                unsigned seed) {
    std::mt19937_64 random(seed);
    std::vector<double> centres(blobs * dimensions);
    for (double& value : centres) value = box * std::uniform_real_distribution<>()(random);
    std::normal_distribution<> normal;
    std::vector<float> values(count * dimensions);
    for (std::size_t j = 0; j < values.size(); ++j)
        values[j] = static_cast<float>(centres[j % centres.size()] + normal(random));
    return values;
}

}  // namespace inputs
