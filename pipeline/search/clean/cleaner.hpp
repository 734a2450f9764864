#pragma once

#include <optional>
#include <vector>

#include "pipeline/search/clean/noise_history.hpp"
#include "pipeline/search/clean/noise_learner.hpp"
#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Fills the fast levels from samples [first, end) of the finest. With `last`, every level is followed by zeros.
void halve_pyramid(kernels::Backend& queue, const Plan& plan, const Pyramid& pyramid, std::int64_t first,
                   std::int64_t end, bool last);

/// Keeps a model of the noise for each level of the pyramid, and says how to clean it (kernels/clean.hpp).
///
/// Time is cut into windows, and each window's model is learnt from the probes before it. Only the first window is
/// waited for, and teaches itself.
class Cleaner {
public:
    /// How far a level has come, in its own samples.
    struct Reach {
        std::int64_t ready = 0;  ///< the end of what can be cleaned for good; whole tiles
        std::int64_t come = 0;   ///< the end of the data, once its first window has come
    };

    /// The most samples of a level by which Reach::ready trails its data, once its first window has come.
    static constexpr int lag = kernels::cleaning_reach + kernels::tile_samples;
    /// Samples in a window of a level.
    static int window(double sample_s);

    Cleaner(const Plan& plan, const Sizes& sizes, kernels::Backend* backend, Arena& arena);

    void start(std::int64_t first_sample);

    /// Learns from the pyramid, which now reaches sample `end` of level 0, and appends any records that are due. With
    /// `last`, the data end there, and are followed by zeros.
    /// Returns the models that are new.
    std::vector<LearntNoise> learn(const Pyramid& pyramid, std::int64_t end, bool last,
                                   std::vector<NoiseRecord>& records);

    /// [level]
    [[nodiscard]] std::vector<Reach> reaches() const;

    /// The work for some samples of level `number`, all but its `trigger` and `variances`. They are at most a step.
    /// Another thread may be learning meanwhile.
    [[nodiscard]] kernels::Cleaning job(const Pyramid& pyramid, int number, std::int64_t first, std::int64_t end) const;

private:
    struct Level {
        int window_bits = 0;
        int spacing = 0;         ///< of the runs of probes
        int sparse_spacing = 0;  ///< a multiple of that, once the learner's memory is full
        int slots = 0;
        kernels::NoiseModel* models = nullptr;  ///< on the device

        std::optional<NoiseLearner> learner;
        std::shared_ptr<const kernels::NoiseModel> model;  ///< its latest
        std::int64_t first = 0;                            ///< sample
        Reach reach;
        std::int64_t probed = 0, modelled = 0;  ///< the next probe, and the next window
        std::int64_t first_sparse = 0;          ///< probe
        NoiseRecord sums;
        int summed = 0;  ///< windows

        /// The first sample of a probe.
        [[nodiscard]] std::int64_t start_of(std::int64_t probe) const;
    };

    /// The end of the probes that the model of a window is learnt from.
    [[nodiscard]] static std::int64_t probes_for(const Level& level, std::int64_t window, std::int64_t end);
    void record(int number, std::int64_t end, std::vector<NoiseRecord>& records);

    const Plan& plan_;
    kernels::Backend* backend_;
    std::vector<Level> levels_;
};

}  // namespace hd
