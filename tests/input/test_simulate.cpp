#include <catch2/generators/catch_generators.hpp>
#include <future>
#include <numbers>

#include "hd/simulate.hpp"
#include "tests/input/files.hpp"

namespace hd::test {
namespace {

using reference::unpack;

struct Moments {
    double area = 0, mean = 0, variance = 0;
};

/// A pulse with its noise taken away.
struct Bare {
    Simulation simulation{.channels = 32, .fch1 = 1500, .foff = -10, .tsamp = 2e-4, .seconds = 2, .bits = 32};
    std::vector<float> values;

    explicit Bare(const Pulse& pulse) {
        const auto noise_alone = unpack(*simulate(simulation));
        simulation.pulses = {pulse};
        values = unpack(*simulate(simulation));
        for (std::size_t i = 0; i < values.size(); ++i) values[i] -= noise_alone[i];
    }

    [[nodiscard]] double snr() const {
        double squares = 0;
        for (const double value : values) squares += value * value;
        return std::sqrt(squares);
    }

    /// In seconds, with each sample at its middle.
    [[nodiscard]] Moments moments(int channel) const {
        Moments m;
        for (int t = 0; t < 10000; ++t) {
            const double value = values[t * 32 + channel];
            const double time = (t + 0.5) * simulation.tsamp;
            m = {m.area + value, m.mean + value * time, m.variance + value * time * time};
        }
        return {m.area, m.mean / m.area, m.variance / m.area - std::pow(m.mean / m.area, 2)};
    }
};

/// Whether the number of values beyond `sigmas` is what a standard normal gives, within 4.5 deviations.
bool tail_is_normal(const std::vector<float>& values, float sigmas) {
    const double expected = static_cast<double>(values.size()) * std::erfc(sigmas / std::numbers::sqrt2);
    const auto found = std::ranges::count_if(values, [&](float value) { return std::abs(value) > sigmas; });
    return near(static_cast<double>(found), expected, 4.5 * std::sqrt(expected));
}

std::vector<float> floats_of(const Simulation& simulation) {
    const auto source = simulate(simulation);
    std::vector<float> values(source->header().samples * simulation.channels);
    source->read(0, source->header().samples, std::as_writable_bytes(std::span(values)).data());
    return values;
}

}  // namespace

TEST_CASE("Simulated noise is Gaussian into its tails, and independent") {
    Simulation simulation{.channels = 1024, .tsamp = 1, .seconds = 16384, .bits = 32};
    const auto values = floats_of(simulation);
    for (const float sigmas : {1.0F, 2.0F, 3.0F, 4.0F, 4.4F}) CHECK(tail_is_normal(values, sigmas));
    simulation.seed = 2;
    const auto others = floats_of(simulation);
    const auto correlation = [&](const std::vector<float>& with, std::size_t lag) {
        double sum = 0;
        for (std::size_t i = lag; i < values.size(); ++i) sum += values[i] * with[i - lag];
        return sum / static_cast<double>(values.size());
    };
    CHECK(near(correlation(values, 0), 1, 1.5e-3));
    CHECK(near(correlation(others, 0), 0, 1e-3));
    for (const std::size_t lag : {1, 2, 3, 4, 1024, 1025}) CHECK(near(correlation(values, lag), 0, 1e-3));
    // Sums across channels, along time and along a sweep.
    for (const std::size_t stride : {1, 1024, 1025}) {
        std::vector<float> sums;
        for (std::size_t block = 0; block + 16 * stride <= values.size(); block += 16 * stride) {
            for (std::size_t i = block; i < block + stride; ++i) {
                float& sum = sums.emplace_back();
                for (std::size_t k = 0; k < 16; ++k) sum += values[i + k * stride] / 4;
            }
        }
        for (const float sigmas : {1.0F, 3.0F, 4.0F}) CHECK(tail_is_normal(sums, sigmas));
    }
}

TEST_CASE("Simulated levels follow the floats") {
    const auto [bits, step] =
        GENERATE(table<int, double>({{1, 1}, {2, 0.9957}, {4, 0.3352}, {8, 1 / 16.0}, {16, 1 / 256.0}}));
    Simulation simulation{.channels = 13, .seconds = 0.05, .bits = 32, .pulses = {{.time_s = 0.02, .snr = 3000}}};
    const auto floats = unpack(*simulate(simulation));
    simulation.bits = bits;
    const auto stored = unpack(*simulate(simulation));
    const double count = 1 << bits;
    double worst = 0;
    for (std::size_t i = 0; i < floats.size(); ++i) {
        worst =
            std::max(worst, std::abs(std::clamp(floats[i] / step + count / 2, 0.5, count - 0.5) - (stored[i] + 0.5)));
    }
    CHECK(worst < 0.505);
}

TEST_CASE("A simulation is the same however it is cut, from any thread") {
    const int bits = GENERATE(1, 4, 8, 32);
    const auto source =
        simulate({.channels = 13,
                  .fch1 = 400,
                  .foff = 1,
                  .seconds = 0.5,
                  .bits = bits,
                  .pulses = {{.time_s = 0.1, .dm = 30, .fwhm_s = 0.02, .snr = 300, .scattering_s = 0.01},
                             {.time_s = 0, .dm = 3}},
                  .alter = [](std::int64_t first, std::span<float> spectra) {
                      for (std::int64_t i = 0; i < std::ssize(spectra); ++i) {
                          if (first + i / 13 == 5000) spectra[i] = -1e6;
                      }
                  }});
    const auto whole = unpack(*source);
    CHECK(whole[std::size_t{5000} * 13] == (bits == 32 ? -1e6 : 0));
    std::vector<std::future<std::vector<float>>> reads;
    for (std::int64_t first = 0; first < source->header().samples; first += 777) {
        reads.push_back(std::async(std::launch::async, [&, first] {
            return unpack(*source, first, std::min<std::int64_t>(777, source->header().samples - first));
        }));
    }
    std::vector<float> joined;
    for (auto& read : reads) std::ranges::copy(read.get(), std::back_inserter(joined));
    CHECK((joined == whole));
}

TEST_CASE("A simulated pulse has the S/N, delays and widths that physics gives") {
    const double fwhm = GENERATE(1e-3, 0.05);
    const double dm = GENERATE(0.0, 400.0);
    const double scattering = GENERATE(0.0, 1e-5, 0.01);
    CAPTURE(fwhm, dm, scattering);
    const Bare bare({.time_s = 0.50003, .dm = dm, .fwhm_s = fwhm, .snr = 1e4, .scattering_s = scattering});
    CHECK(near(bare.snr(), 1e4, 10));
    for (const int channel : {0, 31}) {
        const double freq = 1500 - 10 * channel;
        const double tau = scattering * std::pow(1345 / freq, 4);
        const double smear = 8.2976e3 * dm * 10 / std::pow(freq, 3);
        const double variance = fwhm * fwhm / (8 * std::numbers::ln2) + tau * tau + (smear * smear + 4e-8) / 12;
        const Moments moments = bare.moments(channel);
        CHECK(near(moments.mean, 0.50003 + 4148.808 * dm * (1 / (freq * freq) - 1 / 2.25e6) + tau, 1e-6));
        CHECK(near(moments.variance / variance, 1, 4e-3));
        CHECK(near(moments.area / bare.moments(10).area, 1, 1e-4));
    }
}

TEST_CASE("A simulated pulse's band, drift and edges") {
    const Bare narrow(
        {.time_s = 1, .snr = 1e4, .band_centre_mhz = 1400, .band_fwhm_mhz = 100, .drift_mhz_per_s = -5000});
    CHECK(near(narrow.snr(), 1e4, 1));
    CHECK(near(narrow.moments(15).area / narrow.moments(10).area, 0.5, 5e-3));
    CHECK(near(narrow.moments(10).mean, 1, 1e-6));
    CHECK(near(narrow.moments(15).mean, 1.01, 1e-6));
    CHECK(near(Bare({.time_s = 0, .snr = 1e4}).snr(), 1e4 / std::numbers::sqrt2, 1));
    CHECK(near(Bare({.time_s = 1.0001, .fwhm_s = 0, .snr = 100}).values[std::size_t{5000} * 32], 100 / std::sqrt(32),
               1e-3));
}

TEST_CASE("Simulations that cannot be are refused") {
    for (const Simulation& bad : std::vector<Simulation>{{.channels = 0},
                                                         {.fch1 = 100},
                                                         {.foff = 0},
                                                         {.tsamp = -1},
                                                         {.seconds = 0},
                                                         {.seconds = 1e300},
                                                         {.bits = 3},
                                                         {.pulses = {{.fwhm_s = -1}}},
                                                         {.pulses = {{.dm = std::nan("")}}},
                                                         {.pulses = {{.scattering_s = 1000}}},
                                                         {.pulses = {{.band_centre_mhz = 100, .band_fwhm_mhz = 1}}}}) {
        CHECK_THROWS_AS(simulate(bad), ConfigError);
    }
}

TEST_CASE("A written filterbank reads back") {
    const Scratch scratch;
    const int bits = GENERATE(1, 2, 4, 8, 16, 32);
    const auto made =
        simulate({.channels = 13, .foff = GENERATE(-0.3, 0.3), .tsamp = 1e-3, .seconds = 0.203, .bits = bits});
    write_sigproc(*made, scratch.root() / "a");
    const auto source = open(scratch.root() / "a");
    CHECK(source->header().freq_mhz == made->header().freq_mhz);
    CHECK(source->header().start.mjd == 60000);
    CHECK(unpack(*source) == unpack(*made));
}

TEST_CASE("A written filterbank keeps uneven channels, signs and labels") {
    const Scratch scratch;
    const std::string bytes = pack(noise(30, -20, 5), 8);
    const Header header{.file = "",
                        .format = "",
                        .source_name = "Crab",
                        .telescope = "GBT",
                        .ra_deg = 83.5,
                        .dec_deg = -0.25,
                        .beam = 2,
                        .start = {},
                        .tsamp = 1,
                        .freq_mhz = {900, 1400, 1000},
                        .channel_mhz = 3};
    const auto made = memory_source(header, {.kind = SampleKind::signed_integer}, std::as_bytes(std::span(bytes)));
    write_sigproc(*made, scratch.root() / "a");
    const auto source = open(scratch.root() / "a");
    CHECK(unpack(*source) == unpack(*made));
    CHECK(source->header().freq_mhz == header.freq_mhz);
    CHECK(source->header().channel_mhz == 3);
    CHECK(source->header().telescope == "GBT");
    CHECK(near(source->header().ra_deg.value_or(0), 83.5, 1e-8));
    CHECK(source->header().dec_deg == -0.25);
}

TEST_CASE("A write that fails leaves what was there") {
    const Scratch scratch;
    const auto file = scratch.write("a", "earlier");
    const auto failing = simulate({.seconds = 1, .alter = [](std::int64_t first, std::span<float>) {
                                       if (first > 5000) throw InputError("gone");
                                   }});
    CHECK_THROWS_AS(write_sigproc(*failing, file), InputError);
    CHECK(std::filesystem::file_size(file) == 7);
    CHECK(std::distance(std::filesystem::directory_iterator(scratch.root()), {}) == 1);
    CHECK_THROWS_AS(write_sigproc(*failing, scratch.root() / "none" / "a"), OutputError);
    CHECK_THROWS_AS(write_sigproc(*failing, scratch.root()), OutputError);
}

}  // namespace hd::test
