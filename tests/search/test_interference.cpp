// Faults of the telescope and interference: pulses among them are found, and nothing else is.

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <limits>
#include <numbers>

#include "hd/error.hpp"
#include "tests/search/searching.hpp"

using namespace hd;
using namespace hd::test;

namespace {

constexpr double tsamp = 256e-6;

std::vector<Pulse> pulses_every(double spacing, double seconds) {
    std::vector<Pulse> pulses;
    for (int i = 0; (i + 1) * spacing < seconds; ++i) {
        pulses.push_back({.time_s = (i + 0.3) * spacing,
                          .dm = 100 + 800 * uniform(i, 7),
                          .fwhm_s = 5e-4 * std::pow(16, uniform(i, 8)),
                          .snr = 25});
    }
    return pulses;
}

/// Every pulse is found, with at least `least_share` of its S/N on average and none inflated, among few others.
Found check_pulses(const Simulation& simulation, double least_share, std::size_t extra = 0,
                   const Settings& settings = to_dm(1000)) {
    Found found = search(simulation, settings);
    INFO(found.text());
    double share = 0;
    for (const Pulse& pulse : simulation.pulses) {
        share += found.the(pulse).snr / pulse.snr / static_cast<double>(simulation.pulses.size());
        CHECK(found.the(pulse).snr < 1.02 * pulse.snr + 3.5);
    }
    CHECK(share > least_share);
    CHECK(found.accepted.size() <= simulation.pulses.size() + extra);
    return found;
}

bool is_masked(const Found& found, double time, int channel) {
    const auto sample = static_cast<std::int64_t>(time / tsamp);
    return std::ranges::any_of(found.masks, [&](const MaskedRegion& m) {
        return sample >= m.first_sample && sample < m.end_sample && channel >= m.first_channel &&
               channel < m.end_channel;
    });
}

float bell(double x) { return std::abs(x) < 5 ? static_cast<float>(std::exp(-x * x / 2)) : 0; }

/// Smooth blobs in time and frequency, `rate` a second: transmitters in a few channels, and sparks across many.
float blobs(std::int64_t sample, int channel, double rate) {
    const double time = static_cast<double>(sample) * tsamp;
    float sum = 0;
    const auto slot = static_cast<std::int64_t>(time * rate);
    for (std::int64_t i = slot - 1; i <= slot + 1; ++i) {
        const bool spark = uniform(i, 10) < 0.4;
        const double seconds = std::min(3e-4 * std::pow(spark ? 15 : 100, uniform(i, 11)), 0.2 / rate);
        const double offset = (time - (static_cast<double>(i) + uniform(i, 12)) / rate) / seconds;
        if (std::abs(offset) > 5) continue;
        const double channels = spark ? 15 + 200 * uniform(i, 13) : 0.3 + 0.6 * uniform(i, 13);
        const double snr = 12 * std::pow(15, uniform(i, 14));
        sum += static_cast<float>(snr / std::sqrt(std::numbers::pi * channels * seconds / tsamp)) * bell(offset) *
               bell((channel - 256 * uniform(i, 15)) / channels);
    }
    return sum;
}

}  // namespace

SEARCH_TEST("stretches of one value are masked, are not counted as searched, and make no candidates") {
    Simulation simulation = l_band(12, pulses_every(1.5, 12));
    const float filler = GENERATE(-8.0F, 0.0F, 3.0F);
    alter(simulation, [&](std::int64_t t, int, float& value) {
        if ((t >= 4000 && t < 4007) || (t >= 15000 && t < 15700) || t >= 44000) value = filler;
    });
    const Found found = check_pulses(simulation, 0.9);
    CHECK(std::abs(found.summary.seconds_searched - (44000 - 707) * tsamp) < 0.002);
    CHECK(is_masked(found, 4003 * tsamp, 100));
    CHECK(is_masked(found, 11.9, 0));
}

SEARCH_TEST("packets lost from a part of the band make no candidates") {
    Simulation simulation = l_band(12, pulses_every(1.5, 12));
    alter(simulation, [](std::int64_t t, int c, float& value) {
        if (uniform(t / 32, c / 32) < 0.01 || (c / 32 == 3 && t > 20000 && t < 30000)) value = -8;
    });
    check_pulses(simulation, 0.88);
}

SEARCH_TEST("dead, constant, saturated and non-finite channels are left out of the sum and the noise") {
    Simulation simulation = l_band(12, pulses_every(1.5, 12));
    simulation.bits = 32;
    alter(simulation, [](std::int64_t t, int c, float& value) {
        constexpr std::array faults{0.0F, 7.5F, 3e38F, std::numeric_limits<float>::quiet_NaN(),
                                    -std::numeric_limits<float>::infinity()};
        if (c % 4 == 1 || (c >= 100 && c < 140) || (c == 6 && t % 5000 == 77)) value = faults[c % 5 + (c == 6 ? 2 : 0)];
    });
    const double kept = (256 - 64 - 30) / 256.0;
    const Found found = check_pulses(simulation, 0.93 * std::sqrt(kept));
    for (const Candidate& candidate : found.accepted) CHECK(candidate.snr < 25 * std::sqrt(kept) + 3.5);
    CHECK(std::abs(found.summary.bandwidth_mhz - 300 * kept) < 0.5);
    CHECK(is_masked(found, 6, 101));
    CHECK_FALSE(is_masked(found, 6, 2));
}

SEARCH_TEST("nothing left to search is an error") {
    Simulation simulation = l_band(1);
    Settings settings = to_dm(100);
    settings.zap = {"0-255"};
    CHECK_THROWS_WITH(search(simulation, settings), Catch::Matchers::ContainsSubstring("leave none"));
    alter(simulation, [](std::int64_t, int c, float& value) { value = static_cast<float>(c % 3); });
    CHECK_THROWS_WITH(search(simulation, to_dm(100)), Catch::Matchers::ContainsSubstring("every channel is masked"));
}

SEARCH_TEST("zapped channels are left out, and times stay those of the file's highest channel") {
    Simulation simulation = l_band(9, pulses_every(1.5, 9));
    alter(simulation, [](std::int64_t t, int c, float& value) { value += c < 40 && t % 3000 < 10 ? 5 : 0; });
    Settings settings = to_dm(1000);
    settings.zap = {"0-39", "1250-1260MHz"};
    const Found found = check_pulses(simulation, 0.84, 0, settings);
    CHECK(found.rejected.size() <= 2);
    CHECK(is_masked(found, 1, 39));
    CHECK(is_masked(found, 8, 209));
    CHECK(std::abs(found.summary.masked_share - 49 / 256.0) < 0.005);
}

SEARCH_TEST("drift, hum, steps in gain and a steep bandpass leave the S/N calibrated") {
    Simulation simulation = l_band(24, pulses_every(1.5, 24));
    simulation.bits = 32;
    const int fault = GENERATE(0, 1, 2, 3);
    alter(simulation, [fault](std::int64_t t, int c, float& value) {
        const double turns = 2 * std::numbers::pi * static_cast<double>(t) * tsamp;
        if (fault == 0) value += static_cast<float>(0.5 * std::sin(turns / 11) + 0.2 * std::sin(turns / 4.3));
        if (fault == 1) value += static_cast<float>(0.15 * std::sin(turns * 60.02) + 0.08 * std::cos(turns * 120.04));
        if (fault == 2) value = (value + 30) * (t / 17000 % 2 == 0 ? 1.0F : 1.04F + 0.0001F * static_cast<float>(c));
        if (fault == 3) value = (value + 20) * std::pow(10.0F, static_cast<float>(c) / 40);
    });
    CAPTURE(fault);
    // The five steps, each of more than a sigma in every sample, may leave one candidate.
    check_pulses(simulation, fault == 2 ? 0.88 : 0.93, fault == 2 ? 1 : 0);
}

SEARCH_TEST("red noise gives no flood of wide candidates") {
    Simulation simulation = l_band(24, pulses_every(1.5, 24));
    const int together = GENERATE(1, 16, 256);  // channels that share it
    alter(simulation, [together](std::int64_t t, int c, float& value) {
        for (int bits = 6; bits <= 12; bits += 2) {
            const auto knot = [&](std::int64_t i) { return uniform(i * 16 + bits, c / together) - 0.5; };
            const double place = static_cast<double>(t & ((1 << bits) - 1)) / (1 << bits);
            value += static_cast<float>(0.4 / std::sqrt(together) *
                                        std::lerp(knot(t >> bits), knot((t >> bits) + 1), place));
        }
    });
    CAPTURE(together);
    check_pulses(simulation, 0.75, 1);
}

SEARCH_TEST("channels that are correlated in time or frequency do not inflate the S/N") {
    Simulation simulation = l_band(12);
    simulation.alter = [](std::int64_t, std::span<float> values) {
        for (std::size_t i = 0; i < values.size(); i += 2) values[i] = values[i + 1];
    };
    const Found found = search(simulation, to_dm(1000));
    INFO(found.text());
    CHECK(found.accepted.empty());
}

SEARCH_TEST("bad channels are masked as they come and go") {
    Simulation simulation = l_band(24, pulses_every(1.5, 24));
    alter(simulation, [](std::int64_t t, int c, float& value) {
        if (c % 50 == 7 && t > 20000 && t < 50000) value += static_cast<float>(4 * uniform(t / 300, c));
    });
    const Found found = check_pulses(simulation, 0.93);
    CHECK_FALSE(is_masked(found, 3, 57));
    CHECK(is_masked(found, 10, 57));
    CHECK_FALSE(is_masked(found, 20, 57));
}

SEARCH_TEST("smooth interference, a radar and a chirp give next to no candidates") {
    Simulation simulation = l_band(30, pulses_every(1.5, 30));
    alter(simulation, [](std::int64_t t, int c, float& value) {
        value += blobs(t, c, 4);
        if (t % 11719 < 400 && t % 12 == 0 && c >= 150 && c < 154) value += 7;  // a radar's beam passing
        if (t > 60000 && t < 60768 && 255 - (t - 60000) / 3 == c) value += 3;   // a tone sweeping upwards
    });
    check_pulses(simulation, 0.92, 1);
}

SEARCH_TEST("in a storm, pulses of every DM are still found") {
    Simulation simulation = l_band(18, pulses_every(1.5, 18));
    alter(simulation, [](std::int64_t t, int c, float& value) { value += blobs(t, c, 40); });
    CHECK(check_pulses(simulation, 0.8, 3).summary.masked_share < 0.01);
}

SEARCH_TEST("without cleaning, interference is rejected with its reason") {
    const Pulse pulse{.time_s = 6, .dm = 300, .snr = 20};
    Simulation simulation = l_band(8, {pulse});
    alter(simulation, [](std::int64_t t, int c, float& value) {
        if (t >= 4000 && t < 4010) value += 1;
        if (t >= 12000 && t < 12040 && c / 2 == 50) value += 6;
    });
    Settings settings = to_dm(1000);
    settings.clean = false;
    const Found found = check_pulses(simulation, 0.85, 0, settings);
    CHECK(found.masks.empty());
    const auto count = [&](const char* reason) {
        return std::ranges::count(found.rejected, reason, &Candidate::reason);
    };
    CHECK(count("zero-dm") == 1);
    CHECK(count("narrow") == 1);
    CHECK(count("zero-dm") + count("narrow") + count("shadow") == std::ssize(found.rejected));
}

SEARCH_TEST("a scintillating pulse keeps its brightest patches") {
    const Pulse pulse{.time_s = 3, .dm = 400, .fwhm_s = 2e-3, .snr = 100};
    Simulation simulation = l_band(6, {pulse});
    simulation.bits = 32;
    Simulation noise = simulation;
    noise.pulses.clear();
    simulation.alter = [quiet = std::shared_ptr(simulate(noise))](std::int64_t first, std::span<float> values) {
        const std::size_t skipped = first % 8 * 256;
        std::vector<float> plain(skipped + values.size());
        quiet->read(first - first % 8, std::ssize(plain) / 256, reinterpret_cast<std::byte*>(plain.data()));
        for (std::size_t i = 0; i < values.size(); ++i) {
            const auto gain = static_cast<float>(-std::log(1 - uniform(i % 256 / 3, 20)));
            values[i] = std::lerp(plain[skipped + i], values[i], gain);
        }
    };
    const Found found = search(simulation, to_dm(1000));
    Settings untouched = to_dm(1000);
    untouched.clean = false;
    CHECK(found.the(pulse).snr > 0.95 * search(simulation, untouched).the(pulse).snr);
    CHECK(found.accepted.size() == 1);
}

SEARCH_TEST("a band that is mostly dead keeps its live channels when these drift together") {
    Simulation simulation = l_band(12, pulses_every(1.5, 12));
    simulation.bits = 32;
    alter(simulation, [](std::int64_t t, int c, float& value) {
        value = c < 106 ? value + static_cast<float>(std::sin(static_cast<double>(t) * tsamp * 0.9)) : 0;
    });
    CHECK(check_pulses(simulation, 0.9 * std::sqrt(106 / 256.0)).summary.seconds_searched > 11.5);
}

SEARCH_TEST("a large step in gain makes no candidate, and hides no pulse") {
    const auto [gain, mean, when] =
        GENERATE(table<float, float, double>({{2, 10, 4}, {0.4F, 10, 4}, {4, 0, 4}, {10, 0, 1.2}}));
    Simulation simulation = l_band(12, {{.time_s = 7.5, .dm = 300, .snr = 25}, {.time_s = 10, .dm = 600, .snr = 25}});
    simulation.bits = 32;
    alter(simulation, [gain, mean, when](std::int64_t t, int, float& value) {
        value = (value + mean) * (static_cast<double>(t) * tsamp < when ? 1 : gain);
    });
    CAPTURE(gain, mean);
    check_pulses(simulation, 0.85);
}
