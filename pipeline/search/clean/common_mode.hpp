#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

namespace hd {

/// Follows what all channels have in common and no pulse looks like: a slow drift, and the hum of the mains.
///
/// Taking off the whole mean of each spectrum would also take much of a wide pulse of low DM. This takes off only those
/// two, and only while they are plainly there; on clean data it does nothing.
class CommonMode {
public:
    /// The most chunks after one that bear on its model.
    static constexpr int most_ahead = 9;

    /// A chunk has `cells` cells of `cell_s` seconds. `error` is the noise of one cell's level when none is masked.
    /// Before a chunk can be modelled, `ahead` more (at least one) must have been added, and `foreseen` more foreseen.
    CommonMode(int cells, double cell_s, float error, int ahead, int foreseen);

    /// Takes the next chunk's level as it is before cleaning, which stands in for the drift until add() has come.
    void foresee(float level) { rough_.push_back(level); }

    /// Takes the next chunk: its level in sigma (NaN if it is all masked), and the level of each cell, give or take
    /// anything slow.
    void add(float level, std::span<const float> cells);

    /// Sets `cells` to the common level during the next chunk, or returns false if that is zero.
    bool next(std::span<float> cells);
    /// Whether the level jumped in or beside the chunk that next() gave, so that the model leaves a false pulse there.
    [[nodiscard]] bool jumped() const;

private:
    static constexpr int tones = 6;
    using Phasors = std::array<float, 2 * tones>;  ///< cosine and sine of each

    struct Record {
        float level;
        Phasors hum;  ///< with phases counted from the start of the data
    };

    [[nodiscard]] const Record* record(std::int64_t chunk) const;
    [[nodiscard]] float level_at(std::int64_t chunk) const;
    float drift(std::int64_t chunk);
    [[nodiscard]] Phasors hum(std::int64_t chunk) const;
    [[nodiscard]] Phasors turn(const Phasors& phasors, std::int64_t chunk, int direction) const;

    int ahead_, foreseen_;
    double chunk_s_;
    float chunk_error_;
    std::vector<Phasors> waves_;  ///< [cell], with phases counted from the start of a chunk
    std::deque<Record> records_;
    std::deque<float> rough_;
    std::int64_t first_ = 0;  ///< the chunk at the front of both
    std::int64_t next_ = 0;
    std::array<float, 3> drifts_{};  ///< at the middle of the chunks before, at and after next_
    float restless_ = 0;             ///< the share of recent chunks with a plain drift
};

}  // namespace hd
