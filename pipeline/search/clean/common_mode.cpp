#include "pipeline/search/clean/common_mode.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

constexpr std::array<double, 6> mains_hz{50, 60, 100, 120, 150, 180};
/// Chunks on either side from which the drift and the hum are estimated. The widest pulse fills under half of them.
constexpr int reach = CommonMode::most_ahead - 1;

}  // namespace

CommonMode::CommonMode(int cells, double cell_s, float error, int ahead, int foreseen)
    : ahead_(ahead),
      foreseen_(std::min(foreseen, most_ahead)),
      chunk_s_(cells * cell_s),
      chunk_error_(error / std::sqrt(static_cast<float>(cells))),
      waves_(cells) {
    for (std::size_t tone = 0; tone < tones; ++tone) {
        // A tone needs two turns in a chunk to be told from a drift, and more than two cells in a turn.
        if (mains_hz[tone] * cell_s > 0.35 || mains_hz[tone] * chunk_s_ < 2) continue;
        for (int i = 0; i < cells; ++i) {
            const double phase = 2 * std::numbers::pi * mains_hz[tone] * i * cell_s;
            waves_[i][2 * tone] = static_cast<float>(std::cos(phase));
            waves_[i][2 * tone + 1] = static_cast<float>(std::sin(phase));
        }
    }
}

/// Moves phases from the start of `chunk` to the start of the data (1), or back (-1).
CommonMode::Phasors CommonMode::turn(const Phasors& phasors, std::int64_t chunk, int direction) const {
    Phasors result{};
    for (std::size_t tone = 0; tone < tones; ++tone) {
        const double turns = mains_hz[tone] * chunk_s_ * static_cast<double>(chunk);
        const auto angle = static_cast<float>(direction * 2 * std::numbers::pi * (turns - std::floor(turns)));
        const float cosine = std::cos(angle);
        const float sine = std::sin(angle);
        result[2 * tone] = phasors[2 * tone] * cosine - phasors[2 * tone + 1] * sine;
        result[2 * tone + 1] = phasors[2 * tone] * sine + phasors[2 * tone + 1] * cosine;
    }
    return result;
}

void CommonMode::add(float level, std::span<const float> cells) {
    const auto count = static_cast<float>(cells.size());
    const float mean = std::reduce(cells.begin(), cells.end()) / count;
    Phasors sums{};
    for (std::size_t i = 0; i < cells.size(); ++i) {
        for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += (cells[i] - mean) * waves_[i][j];
    }
    for (float& sum : sums) sum *= 2 / count;
    records_.push_back({level, turn(sums, first_ + std::ssize(records_), 1)});
}

/// Null if the chunk is outside the data, too far ahead, or all masked.
const CommonMode::Record* CommonMode::record(std::int64_t chunk) const {
    if (chunk < first_ || chunk > next_ + ahead_ || chunk >= first_ + std::ssize(records_)) return nullptr;
    const Record& found = records_[chunk - first_];
    return std::isnan(found.level) ? nullptr : &found;
}

/// NaN if it is not known.
float CommonMode::level_at(std::int64_t chunk) const {
    if (chunk > next_ + ahead_ && chunk <= next_ + foreseen_) return rough_[chunk - first_];
    const Record* found = record(chunk);
    return found != nullptr ? found->level : NAN;
}

/// A robust straight line through the levels around `chunk`. To be called for each chunk in turn.
float CommonMode::drift(std::int64_t chunk) {
    std::array<float, 2 * reach + 1> values{};
    std::size_t count = 0;
    const std::int64_t latest = std::min(chunk, next_ + foreseen_ - reach);
    for (std::int64_t k = latest - reach; k <= latest; ++k) {
        const float rise = level_at(k + reach) - level_at(k);
        if (!std::isnan(rise)) values[count++] = rise / reach;
    }
    // Medians of differences are blind to a step only while it is in under half of them; a step then has no slope.
    const std::span slopes(values.data(), count);
    const float slope = median(slopes);
    const bool steady =
        std::ranges::count_if(slopes, [&](float other) { return other * slope > 0.4F * square(slope); }) + 1 >=
        std::ssize(slopes);
    count = 0;
    const int half = foreseen_ - 1;  // as far back as ahead, or an error in the slope would move the level
    for (int i = -half; i <= half; ++i) {
        const float near = level_at(chunk + i);
        if (!std::isnan(near)) values[count++] = near - (steady ? slope : 0) * static_cast<float>(i);
    }
    if (count == 0) return 0;
    const float level = median({values.data(), count});
    const float significance = level / (1.6F * chunk_error_ / std::sqrt(static_cast<float>(count)));
    const float weight = std::max(1 / static_cast<float>(chunk + 16), 1.0F / 64);
    restless_ += weight * ((std::abs(significance) > 4 ? 1.0F : 0.0F) - restless_);
    // A slight rise may be a wide pulse's wings until it has lasted; a fall never is.
    return level * std::max({ramp_between(restless_, 0.25F, 0.4F), ramp_between(-significance, 4, 6),
                             ramp_between(significance, 8, 12)});
}

CommonMode::Phasors CommonMode::hum(std::int64_t chunk) const {
    std::array<const Record*, 2 * reach + 1> near{};
    std::size_t count = 0;
    for (std::int64_t k = chunk - reach; k <= chunk + reach; ++k) {
        if (const Record* found = record(k)) near[count++] = found;
    }
    Phasors result{};
    if (count < 5) return result;
    const float error = 1.8F * chunk_error_ / std::sqrt(static_cast<float>(count));
    std::array<float, 2 * reach + 1> values{};
    const auto component = [&](std::size_t j) {
        for (std::size_t i = 0; i < count; ++i) values[i] = near[i]->hum[j];
        return std::span(values.data(), count);
    };
    const auto mean = [&](std::size_t j) {
        const auto all = component(j);
        return std::reduce(all.begin(), all.end()) / static_cast<float>(count);
    };
    for (std::size_t j = 0; j < result.size(); j += 2) {
        if (square(mean(j)) + square(mean(j + 1)) < square(3 * error)) continue;  // spares most medians
        const float cosine = median(component(j));
        const float sine = median(component(j + 1));
        // Pulses and a neighbouring tone scatter the chunks' phasors far more than noise does.
        const auto all = component(j);
        for (float& value : all) value = std::abs(value - cosine);
        const float scatter = 1.9F * median(all) / std::sqrt(static_cast<float>(count));
        const float gain = ramp_between(std::hypot(cosine, sine) / std::max(error, scatter), 4.5F, 6);
        result[j] = gain * cosine;
        result[j + 1] = gain * sine;
    }
    return result;
}

bool CommonMode::jumped() const { return std::abs(drifts_[0] - 2 * drifts_[1] + drifts_[2]) > 25 * chunk_error_; }

bool CommonMode::next(std::span<float> cells) {
    if (next_ == 0) drifts_.fill(drift(0));
    drifts_ = {drifts_[1], drifts_[2], drift(next_ + 1)};
    if (next_ == 0) drifts_[0] = 2 * drifts_[1] - drifts_[2];
    Phasors tone = hum(next_);
    const auto is_zero = [](float value) { return value == 0; };
    const bool hums = !std::ranges::all_of(tone, is_zero);
    if (hums) tone = turn(tone, next_, -1);
    for (++next_; first_ < next_ - reach - reach && !records_.empty(); ++first_) {
        records_.pop_front();
        rough_.pop_front();
    }
    if (!hums && std::ranges::all_of(drifts_, is_zero)) return false;
    for (std::size_t i = 0; i < cells.size(); ++i) {
        const float offset = (static_cast<float>(i) + 0.5F) / static_cast<float>(cells.size()) - 0.5F;
        cells[i] = drifts_[1] + std::abs(offset) * (drifts_[offset < 0 ? 0 : 2] - drifts_[1]);
        if (hums) cells[i] += std::inner_product(tone.begin(), tone.end(), waves_[i].begin(), 0.0F);
    }
    return true;
}

}  // namespace hd
