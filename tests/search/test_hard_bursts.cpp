// Bursts as the sky sends them, and data as they are really recorded. Faint bursts are found as well as bright ones.

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <numbers>

#include "tests/search/searching.hpp"

using namespace hd;
using namespace hd::test;

namespace {

/// Twelve pulses of S/N 8 to 12, a second apart.
std::vector<Pulse> faint_pulses(double dm, double fwhm_s) {
    std::vector<Pulse> pulses(12);
    for (int i = 0; i < 12; ++i)
        pulses[i] = {.time_s = 0.6 + i + 0.2 * uniform(i), .dm = dm, .fwhm_s = fwhm_s, .snr = 8 + i * 4 / 11.0};
    return pulses;
}

/// Noise leaves one of twelve such pulses under the threshold about every other time.
void check_faint(const Found& found, const std::vector<Pulse>& pulses) {
    INFO(found.text());
    CHECK(std::ranges::count_if(pulses, [&](const Pulse& pulse) { return found.count(pulse) == 1; }) >= 10);
}

/// `source`, with its header changed.
Altered relabelled(const Source& source, const std::function<void(Header&)>& change) {
    Header header = source.header();
    change(header);
    return {header, source.packing(), std::bind_front(&Source::read, &source)};
}

}  // namespace

SEARCH_TEST("a bright burst that its channels do not smear has its full S/N and width, whatever the header says") {
    const Pulse pulse{.time_s = 1.5, .dm = 900, .fwhm_s = 6e-4, .snr = GENERATE(40.0, 400.0)};
    Simulation simulation = l_band(4);
    simulation.bits = 32;
    add_unsmeared(simulation, pulse);
    const Found found = search(simulation, to_dm(1000));
    CHECK(found.the(pulse).snr > 0.9 * pulse.snr);
    CHECK(found.the(pulse).width_s < 1.1e-3);
    CHECK(found.accepted.size() == 1);
}

SEARCH_TEST("so it has where no DM that is searched needs so fine a level") {
    const Pulse pulse{.time_s = 1.5, .dm = 900, .fwhm_s = 6e-4, .snr = 400};
    Simulation simulation{.channels = 64, .fch1 = 1500, .foff = -300.0 / 64, .tsamp = 256e-6, .seconds = 4, .bits = 32};
    add_unsmeared(simulation, pulse);
    Settings settings = to_dm(1000);
    settings.dm_min = 800;
    const Found found = search(simulation, settings);
    CHECK(found.the(pulse).snr > 0.9 * pulse.snr);
    CHECK(found.the(pulse).width_s < 1.1e-3);
}

SEARCH_TEST("faint unsmeared bursts are found once their DM is known, from the header or the settings") {
    const std::vector<Pulse> pulses = faint_pulses(900, 5e-4);
    Simulation simulation = l_band(13);
    for (const Pulse& pulse : pulses) add_unsmeared(simulation, pulse);
    const auto source = simulate(simulation);
    Settings settings = to_dm(1000);
    const Found found = search(relabelled(*source, [](Header& header) { header.coherent_dm = 900; }), settings);
    check_faint(found, pulses);
    settings.coherent_dm = 900;
    CHECK(search(*source, settings).fingerprint() == found.fingerprint());
}

SEARCH_TEST("the bursts of a file that is already dedispersed have its DM") {
    std::vector<Pulse> pulses = faint_pulses(0, 3e-3);
    pulses.push_back({.time_s = 12.7, .fwhm_s = 3e-3, .snr = 100});
    const auto source = simulate(l_band(13, pulses));
    const Found found = search(relabelled(*source, [](Header& header) { header.removed_dm = 189.4; }), to_dm(1000));
    for (Pulse& pulse : pulses) pulse.dm = 189.4;
    check_faint(found, pulses);
    CHECK(found.the(pulses.back()).snr > 93);
}

SEARCH_TEST("a burst 4 to 20 widths from a far brighter one is listed with its own S/N") {
    std::vector<Pulse> pulses = faint_pulses(300, 3e-3);
    const bool faint = GENERATE(true, false);
    Simulation simulation = l_band(13);
    simulation.bits = 32;
    for (int i = 0; i < 12; ++i) {
        Pulse& pulse = pulses[i];
        if (!faint) pulse.snr = 30;
        pulse.band_centre_mhz = 1250 + 200 * uniform(i, 1);
        pulse.band_fwhm_mhz = 150;
        Pulse bright = pulse;
        bright.time_s += (i % 2 == 0 ? 1 : -1) * 3.5e-3 * 4 * std::pow(5, i % 6 / 5.0);
        bright.snr = 60 + 200 * uniform(i, 2);
        if (i % 3 > 0) bright.band_centre_mhz = 1250 + 200 * uniform(i, 3);
        simulation.pulses.insert(simulation.pulses.end(), {pulse, bright});
    }
    const Found found = search(simulation, to_dm(1000));
    check_faint(found, pulses);
    for (const Pulse& pulse : simulation.pulses) {
        if (pulse.snr > 20) CHECK(std::abs(found.the(pulse).snr - pulse.snr) < 3.5 + 0.08 * pulse.snr);
    }
    CHECK(found.accepted.size() <= 24);
}

SEARCH_TEST("a bright burst in a few channels of a coarse band is not taken for interference") {
    const auto [channels, lit] = GENERATE(table<int, int>({{32, 4}, {48, 4}, {128, 8}, {336, 20}, {1024, 60}}));
    const Pulse pulse{.time_s = 2, .dm = 500, .fwhm_s = 4e-3, .snr = GENERATE(60.0, 600.0)};
    Simulation simulation{
        .channels = channels, .fch1 = 1500, .foff = -300.0 / channels, .tsamp = 1e-3, .seconds = 5, .bits = 32};
    const double height = pulse.snr / std::sqrt(lit * 3.0);
    alter(simulation, [=](std::int64_t t, int c, float& value) {
        const double arrival = pulse.time_s + pulse.dm * delay_per_dm(1500 - c * 300.0 / channels, 1500);
        const double x = (static_cast<double>(t) + 0.5 - arrival / 1e-3) / 1.7;
        if (c >= channels / 3 && c < channels / 3 + lit && std::abs(x) < 5)
            value += static_cast<float>(height * std::exp(-x * x / 2));
    });
    CAPTURE(channels, pulse.snr);
    CHECK(search(simulation, to_dm(1000)).the(pulse).snr > 0.8 * pulse.snr);
}

SEARCH_TEST("a burst that is mostly in one scintle is not taken for narrow-band interference") {
    const Pulse broad{.time_s = 2, .dm = 600, .fwhm_s = 2e-3, .snr = 25, .band_centre_mhz = 1300, .band_fwhm_mhz = 30};
    Pulse scintle = broad;
    scintle.snr = 50;
    scintle.band_fwhm_mhz = 5;
    CHECK(search(l_band(4, {broad, scintle}), to_dm(1000)).the(broad).snr > 50);
}

SEARCH_TEST("a sweep of hours through a file of seconds is followed only as far as is worth it") {
    const Pulse pulse{.time_s = 0.2, .dm = 3, .fwhm_s = 0.01, .snr = 100, .band_centre_mhz = 290, .band_fwhm_mhz = 60};
    const Simulation simulation{
        .channels = 64, .fch1 = 330, .foff = -5, .tsamp = 1e-3, .seconds = 2, .pulses = {pulse}};
    CHECK(search(simulation, Settings()).count(pulse) == 1);
}

SEARCH_TEST("boxcars far wider than a short file change nothing in it") {
    const Pulse pulse{.time_s = 1.5, .dm = 60, .fwhm_s = 0.2, .snr = 40};
    const Simulation simulation = l_band(3, {pulse});
    Settings settings = to_dm(100);
    settings.width_max = 10;
    const Found usual = search(simulation, settings);
    settings.width_max = GENERATE(300.0, 1000.0);
    const Found wide = search(simulation, settings);
    CHECK(usual.summary.hits > 0);
    CHECK(wide.summary.hits == usual.summary.hits);

    const Simulation brief{.channels = 64, .fch1 = 800, .foff = -6, .tsamp = 2.56e-6, .seconds = 0.02};
    CHECK(search(brief, Settings()).accepted.empty());
}

SEARCH_TEST("bursts behind a bright pulsar are listed") {
    const std::vector<Pulse> pulses = faint_pulses(420, 3e-3);
    Simulation simulation = l_band(13, pulses);
    for (int i = 1; i < 70; ++i) {
        simulation.pulses.push_back(
            {.time_s = 0.183 * i, .dm = 35, .fwhm_s = 3e-3, .snr = 15 * std::pow(10, uniform(i, 4))});
    }
    const Found found = search(simulation, to_dm(1000));
    check_faint(found, pulses);
    CHECK(found.accepted.size() <= simulation.pulses.size());
}

SEARCH_TEST("pulses of seconds are found by default, also near the end, and of many seconds on request") {
    Simulation simulation{.channels = 256, .fch1 = 800, .foff = -400.0 / 256, .tsamp = 0.016, .seconds = 1500};
    for (int i = 0; i < 8; ++i) {
        simulation.pulses.push_back(
            {.time_s = 100 + 193.0 * i, .dm = 1500, .fwhm_s = 0.4 * std::pow(1.5, i), .snr = i % 2 == 0 ? 11.0 : 40.0});
    }
    const Found found = search(simulation, to_dm(3000));
    for (const Pulse& pulse : simulation.pulses) CHECK(found.the(pulse).snr > 0.85 * pulse.snr - 3);
    CHECK(found.accepted.size() == 8);
    CHECK(found.summary.masked_share == 0);

    const Pulse narrow{.time_s = 300, .dm = 200, .fwhm_s = 0.05, .snr = 20};
    const Pulse slow{.time_s = 900, .dm = 2000, .fwhm_s = 16, .snr = 60};
    simulation.pulses = {narrow, slow};
    Settings settings = to_dm(3000);
    settings.width_max = 30;
    const Found wide = search(simulation, settings);
    CHECK(wide.the(slow).snr > 45);
    settings.width_max = 0.25;
    CHECK(search(simulation, settings).the(narrow).snr == wide.the(narrow).snr);
}

SEARCH_TEST("a giant pulse in one or two bits, or through a high-pass filter, is one candidate at its time") {
    const Pulse pulse{.time_s = 2, .dm = 57, .fwhm_s = 2e-3, .snr = GENERATE(300.0, 1000.0)};
    Simulation simulation = l_band(4, {pulse});
    simulation.bits = GENERATE(1, 2, 32);
    if (simulation.bits == 32) {  // the filter gives the pulse's area back, as a trough after it
        const double area = pulse.snr * std::sqrt(2 * std::sqrt(std::numbers::pi) * 3.32 / 256);
        alter(simulation, [=](std::int64_t t, int c, float& value) {
            const double arrival = pulse.time_s + pulse.dm * delay_per_dm(1500 - c * 300.0 / 256, 1500);
            const double since = static_cast<double>(t) - arrival / 256e-6;
            if (since > 0 && since < 3000) value -= static_cast<float>(area / 300 * std::exp(-since / 300));
        });
    }
    CAPTURE(pulse.snr, simulation.bits);
    const Found found = search(simulation, to_dm(1000));
    CHECK(std::abs(found.the(pulse).time_s - 2) < 1e-3);
    CHECK(found.accepted.size() == 1);
}

SEARCH_TEST("patches of zeros of any size are left out exactly, and their edges make no pulse") {
    const std::vector<Pulse> pulses = faint_pulses(300, 2e-3);
    Simulation simulation = l_band(13, pulses);
    const int length = GENERATE(37, 1000, 4032);
    const auto is_blank = [=](std::int64_t t, int c) { return uniform(t / length, c / 8) < 0.05; };
    alter(simulation, [=](std::int64_t t, int c, float& value) { value = is_blank(t, c) ? -8 : value; });
    CAPTURE(length);
    const Found found = search(simulation, to_dm(1000));
    check_faint(found, pulses);
    CHECK(found.accepted.size() <= 12);
    double blank = 0;
    for (std::int64_t t = 0; t < 50781; ++t) {
        for (int c = 0; c < 256; c += 8) blank += is_blank(t, c) ? 1 / (50781 * 32.0) : 0;
    }
    CHECK(std::abs(found.summary.masked_share / blank - 1) < (length < 256 ? 0.5 : 0.02));
}

SEARCH_TEST("a dump that is blank outside its sweep gives its burst alone") {
    const Pulse pulse{.time_s = 1, .dm = 800, .fwhm_s = 4e-3, .snr = GENERATE(12.0, 100.0)};
    Simulation simulation = l_band(3, {pulse});
    alter(simulation, [=](std::int64_t t, int c, float& value) {
        const double arrival = pulse.time_s + pulse.dm * delay_per_dm(1500 - c * 300.0 / 256, 1500);
        if (std::abs(static_cast<double>(t) * 256e-6 - arrival) > 0.2) value = -8;
    });
    const Found found = search(simulation, to_dm(1000));
    CHECK(found.the(pulse).snr > 0.9 * pulse.snr - 3);
    CHECK(found.accepted.size() == 1);
}

SEARCH_TEST("noise with four degrees of freedom gives no false candidates, and keeps its faint pulses") {
    const std::vector<Pulse> pulses = faint_pulses(60, 1e-3);
    Simulation simulation = l_band(13);
    simulation.bits = 32;
    alter(simulation, [](std::int64_t t, int c, float& value) {
        value =
            static_cast<float>((-std::log((1 - uniform(t, c)) * (1 - uniform(t, c + 256))) - 2) / std::numbers::sqrt2);
    });
    for (const Pulse& pulse : pulses) add_unsmeared(simulation, pulse);
    const Found found = search(simulation, to_dm(1000));
    check_faint(found, pulses);
    for (const Candidate& candidate : found.accepted) CHECK(std::abs(candidate.dm - 60) < 2);
}

SEARCH_TEST("hum at any rate is taken out, and nothing is masked for it") {
    const std::vector<Pulse> pulses = faint_pulses(500, 3e-3);
    Simulation simulation = l_band(13, pulses);
    const double hertz = GENERATE(16.7, 33.0, 413.0);
    alter(simulation, [=](std::int64_t t, int c, float& value) {
        const double phase = 2 * std::numbers::pi * hertz * static_cast<double>(t) * 256e-6;
        value += static_cast<float>(0.3 * std::sin(phase)) * (0.5F + static_cast<float>(c) / 256);
    });
    CAPTURE(hertz);
    const Found found = search(simulation, to_dm(1000));
    check_faint(found, pulses);
    CHECK(found.accepted.size() <= 12);
    CHECK(found.summary.masked_share < 0.001);
}

SEARCH_TEST("any dispersed burst of S/N 30 to 30,000 is accepted once, and cleaning costs it under a tenth") {
    const int seed = GENERATE(range(0, 40));
    auto between = [seed, count = 0](double low, double high) mutable {
        return low * std::pow(high / low, uniform(seed, 100 + count++));
    };
    Simulation simulation{
        .channels = static_cast<int>(between(64, 600)), .fch1 = between(400, 4000), .tsamp = between(1e-4, 2e-3)};
    const double bandwidth = simulation.fch1 * between(0.1, 0.5);
    simulation.foff = -bandwidth / simulation.channels;
    simulation.seconds = 12000 * simulation.tsamp;
    simulation.bits = std::array{2, 4, 8, 16, 32}[seed % 5];
    simulation.seed = seed;
    Pulse pulse{.time_s = simulation.seconds * between(0.3, 0.5),
                .fwhm_s = simulation.tsamp * between(1, 30),
                .snr = between(30, 30000)};
    if (seed % 3 == 1) pulse.scattering_s = pulse.fwhm_s * between(0.3, 2);
    if (seed % 4 == 2) {
        pulse.band_centre_mhz = simulation.fch1 - bandwidth * between(0.2, 0.8);
        pulse.band_fwhm_mhz = bandwidth * between(0.25, 0.6);
    }
    const double per_dm = delay_per_dm(simulation.fch1 - bandwidth, simulation.fch1);
    pulse.dm = std::max(between(15 * (pulse.fwhm_s + pulse.scattering_s), simulation.seconds / 4) / per_dm, 5.0);
    simulation.pulses = {pulse};
    if (seed % 2 == 1) {
        Pulse& neighbour = simulation.pulses.emplace_back(pulse);
        neighbour.time_s -= between(15, 100) * (pulse.fwhm_s + pulse.dm * per_dm / simulation.channels);
        neighbour.snr = between(10, 300);
    }
    Settings settings = to_dm(1.5 * pulse.dm);
    CAPTURE(seed, simulation.channels, simulation.bits, simulation.tsamp, pulse.snr, pulse.scattering_s,
            pulse.band_fwhm_mhz);
    const float cleaned = search(simulation, settings).the(pulse).snr;
    settings.clean = false;
    CHECK(cleaned > 0.9 * search(simulation, settings).the(pulse).snr);

    settings.clean = true;
    const double hum = between(0.01, 1);
    const int transmitter = static_cast<int>(between(1, simulation.channels));
    alter(simulation, [=](std::int64_t t, int c, float& value) {
        value += static_cast<float>(0.1 * std::sin(hum * static_cast<double>(t)));
        if (std::abs(c - transmitter) < 2) value += static_cast<float>(3 * uniform(t / 200, seed));
        if (uniform(t / 3, seed) < 0.002) value += 1;
    });
    CHECK(search(simulation, settings).count(pulse) == 1);
}
