#include "hd/simulate.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/simulate/noise.hpp"
#include "pipeline/input/simulate/pulse_model.hpp"

namespace hd {
namespace {

/// Values made at a time: few enough to stay in cache from noise to quantising.
constexpr std::int64_t stretch_values = 1 << 15;

/// At 2 and 4 bits these are the even steps that lose least S/N (Max 1960). Above, they leave room for bright pulses.
constexpr float levels_per_sigma(int bits) {
    if (bits <= 2) return 1 / 0.9957F;
    if (bits == 4) return 1 / 0.3352F;
    return bits == 8 ? 16 : 256;
}

/// Quantises and packs `values`, a multiple of 8, with the earlier ones in the lower bits. It overwrites them.
template <int Bits>
void quantise(std::span<float> values, std::byte* __restrict out) {
    constexpr float levels = 1 << Bits;
    // Clipping is a loop of its own, which compilers vectorise. The comparisons send NaN to 0.
    for (float& value : values) {
        const float level = value * levels_per_sigma(Bits) + levels / 2;
        const float above = level > 0 ? level : 0;
        value = above < levels - 1 ? above : levels - 1;
    }
    if constexpr (Bits == 16) {
        for (std::size_t i = 0; i < values.size(); ++i) {
            const auto level = static_cast<std::uint16_t>(values[i]);
            std::memcpy(out + 2 * i, &level, 2);
        }
    } else {
        constexpr int per_byte = 8 / Bits;
        for (std::size_t i = 0; i < values.size() / per_byte; ++i) {
            int byte = 0;
            for (int k = 0; k < per_byte; ++k) byte |= static_cast<int>(values[i * per_byte + k]) << (k * Bits);
            out[i] = static_cast<std::byte>(byte);
        }
    }
}

void pack(int bits, std::span<float> values, std::byte* out) {
    switch (bits) {
        case 1:
            return quantise<1>(values, out);
        case 2:
            return quantise<2>(values, out);
        case 4:
            return quantise<4>(values, out);
        case 8:
            return quantise<8>(values, out);
        case 16:
            return quantise<16>(values, out);
        default:
            std::ranges::copy(std::as_bytes(values), out);
    }
}

Header header_of(const Simulation& simulation) {
    Header header;
    header.file = header.source_name = "simulation";
    header.format = "array";
    header.start = simulation.start;
    header.tsamp = simulation.tsamp;
    header.channel_mhz = std::abs(simulation.foff);
    try {
        input::check_dimensions(header.file, simulation.channels, 1, simulation.bits);
        header.freq_mhz = input::even_channels(simulation.fch1, simulation.foff, simulation.channels);
        input::check_axes(header);
    } catch (const InputError& error) {
        throw ConfigError(error.what());
    }
    const double samples = std::round(simulation.seconds / simulation.tsamp);
    const double most = static_cast<double>(input::max_bytes) * 8 / simulation.channels / simulation.bits;
    if (!(samples >= 1 && samples <= most)) {
        throw ConfigError(fmt::format("simulation: the length is {} s, but must be from {:g} to {:g} s.",
                                      simulation.seconds, simulation.tsamp, most * simulation.tsamp));
    }
    header.samples = static_cast<std::int64_t>(samples);
    return header;
}

class SimulatedSource final : public input::DescribedSource {
public:
    explicit SimulatedSource(Simulation simulation)
        : DescribedSource(header_of(simulation),
                          {.bits = simulation.bits,
                           .kind = simulation.bits == 32 ? SampleKind::floating : SampleKind::unsigned_integer}),
          seed_(simulation.seed),
          alter_(std::move(simulation.alter)) {
        for (const Pulse& pulse : simulation.pulses) pulses_.emplace_back(header(), pulse);
    }

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        const std::int64_t channels = header().channels();
        const std::int64_t stretch = std::max<std::int64_t>(stretch_values / channels / 8, 1) * 8;
        std::vector<float> buffer(stretch * channels);
        std::vector<std::byte> packed(bytes(stretch));
        for (std::int64_t done = 0; done < count; done += stretch) {
            const std::int64_t samples = std::min(stretch, count - done);
            const auto padded = std::span(buffer).first((samples * channels + 7) / 8 * 8);
            const auto spectra = padded.first(samples * channels);
            gaussian_noise(seed_, (first + done) * channels, padded);
            for (const PulseModel& pulse : pulses_) pulse.add(first + done, spectra);
            if (alter_) alter_(first + done, spectra);
            pack(packing().bits, padded, packed.data());
            out = std::copy_n(packed.data(), bytes(samples), out);
        }
    }

private:
    std::uint64_t seed_;
    decltype(Simulation::alter) alter_;
    std::vector<PulseModel> pulses_;
};

}  // namespace

std::unique_ptr<Source> simulate(Simulation simulation) {
    return std::make_unique<SimulatedSource>(std::move(simulation));
}

}  // namespace hd
