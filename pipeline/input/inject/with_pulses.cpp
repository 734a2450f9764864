// Digitising has thrown away where in its level each value lay. So a place is drawn at random, the pulse is added to
// that, and the sum is digitised again: the result is distributed as if the pulse had come through the telescope.
// Within a fine level any place is as likely as another. Within a coarse one it follows the Gaussian noise.

#include <tbb/parallel_for.h>

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <bit>
#include <cmath>

#include "hd/error.hpp"
#include "hd/inject.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/inject/noise_map.hpp"
#include "pipeline/input/inject/packed.hpp"
#include "pipeline/input/simulate/noise.hpp"
#include "pipeline/input/simulate/pulse_model.hpp"

namespace hd {
namespace {

using inject::ColumnNoise;
using inject::Packed;

/// The level after `sigmas` have been added to a value that was a share `place` of the way through those at `level`.
std::uint32_t shift_coarse(std::uint32_t level, double place, double sigmas, const ColumnNoise& noise) {
    const double rank = noise.below[level] + place * (noise.below[level + 1] - noise.below[level]);
    const auto reaches = [&](std::uint32_t other) { return rank > normal_below(noise.threshold[other] - sigmas); };
    while (sigmas > 0 && level + 1 < ColumnNoise::levels && reaches(level + 1)) ++level;
    while (sigmas < 0 && level > 0 && !reaches(level)) --level;
    return level;
}

std::uint32_t shift_fine(std::uint32_t level, double place, double levels, int bits) {
    return static_cast<std::uint32_t>(std::clamp<double>(level + place + levels, 0, ~0U >> (32 - bits)));
}

class InjectedSource final : public input::DescribedSource {
public:
    InjectedSource(const Source& data, std::span<const Pulse> pulses, std::uint64_t seed)
        : DescribedSource(data.header(), data.packing()), data_(data), noise_(data), added_(pulses.size()) {
        tbb::parallel_for(std::int64_t{0}, std::ssize(pulses), [&](std::int64_t i) {
            // Negative indices keep these series apart from simulated noise of the same seed.
            added_[i] = {std::make_unique<PulseModel>(header(), pulses[i]), random_word(seed, -1 - i)};
        });
        std::ranges::stable_sort(added_, {}, &Added::first);
        for (const Added& added : added_) longest_ = std::max(longest_, added.model->end() - added.first());
    }

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        const std::int64_t whole = std::min((count + 7) / 8 * 8, header().samples - first);
        if (whole == count) return read_eights(first, count, out);
        std::vector<std::byte> longer(bytes(whole));
        read_eights(first, whole, longer.data());
        std::copy_n(longer.data(), bytes(count), out);
    }

    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override {
        data_.read_scales(row, scale, offset);
    }

private:
    struct Added {
        std::unique_ptr<PulseModel> model;
        std::uint64_t seed = 0;

        [[nodiscard]] std::int64_t first() const { return model->first(); }
    };

    void read_eights(std::int64_t first, std::int64_t count, std::byte* out) const {
        data_.read(first, count, out);
        const std::int64_t step = noise_.window_samples();
        for (std::int64_t from = first, to = 0; from < first + count; from = to) {
            to = std::min((from / step + 1) * step, first + count);
            add_within_window(from, to, out + bytes(from - first));
        }
    }

    void add_within_window(std::int64_t first, std::int64_t end, std::byte* data) const {
        std::optional<Packed> packed;
        std::shared_ptr<const std::vector<ColumnNoise>> noise;
        auto added = std::ranges::lower_bound(added_, first - longest_, {}, &Added::first);
        for (; added != added_.end() && added->first() < end; ++added) {
            added->model->visit(first, end, [&](int channel, std::int64_t from, std::span<const float> sigmas) {
                if (!packed) {
                    packed.emplace(data_, first, end - first, data);
                    noise = noise_.window(first / noise_.window_samples());
                }
                for (int product = 0; product < packing().summed; ++product) {
                    const int column = product * header().channels() + channel;
                    add_to_column(*packed, column, from, sigmas, (*noise)[column], random_word(added->seed, column));
                }
            });
        }
    }

    void add_to_column(Packed& packed, int column, std::int64_t from, std::span<const float> sigmas,
                       const ColumnNoise& noise, std::uint64_t seed) const {
        const int bits = packing().bits;
        const double coarse_share = 1 / std::sqrt(packing().summed);
        for (std::int64_t t = from; t < from + std::ssize(sigmas); ++t) {
            const double scale = packed.scale(t, column);
            if (scale == 0 || packed.lost(t)) continue;
            const double added = sigmas[t - from];
            const double steps = added * noise.intensity / scale;
            const std::uint32_t code = packed.code(t, column);
            if (packing().kind == SampleKind::floating) {
                const auto sum = static_cast<float>(std::bit_cast<float>(code) + steps);
                packed.set_code(t, column, std::bit_cast<std::uint32_t>(sum));
                continue;
            }
            const double place = uniform_noise(seed, t);
            const std::uint32_t level =
                bits <= inject::coarse_bits
                    ? shift_coarse(packed.flip_sign(code), place, std::copysign(added * coarse_share, scale), noise)
                    : shift_fine(packed.flip_sign(code), place, steps, bits);
            packed.set_code(t, column, packed.flip_sign(level));
        }
    }

    const Source& data_;
    inject::NoiseMap noise_;
    std::vector<Added> added_;  ///< by their first samples
    std::int64_t longest_ = 0;  ///< samples
};

}  // namespace

std::unique_ptr<Source> with_pulses(const Source& data, std::span<const Pulse> pulses, std::uint64_t seed) {
    if (data.header().samples == endless) {
        throw ConfigError(fmt::format("{} is a stream. Record it, and add pulses to the file.", data.header().file));
    }
    return std::make_unique<InjectedSource>(data, pulses, seed);
}

}  // namespace hd
