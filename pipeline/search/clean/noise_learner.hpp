#pragma once

#include <span>
#include <vector>

#include "hd/records.hpp"
#include "kernels/cpu/probes.hpp"
#include "pipeline/base/aligned.hpp"

namespace hd {

/// Learns the noise of one level of the pyramid from its latest probes.
///
/// Interference that lasts lies along a few fixed spectra, or in a few channels; a sweep lies along none. Every size is
/// judged by a median, so only what is there most of the time is learnt, and no pulse can teach it.
class NoiseLearner {
public:
    /// Probes that are remembered: twice the coarse channels, so a spectrum shows from three times the noise.
    static constexpr int memory = 2 * kernels::most_coarse_channels;

    /// Without `cleans`, it learns only the variance.
    NoiseLearner(const kernels::CoarseLayout& layout, bool cleans);

    /// `probe` is [coarse channel].
    void add(std::span<const kernels::Probing::Value> probe);

    /// Learns anew if a quarter of its probes are new. Returns whether the model is new, as the first always is.
    /// With a full memory it goes by the observation's count of probes, so that it does not matter where a search
    /// began.
    bool update(std::int64_t probed);
    [[nodiscard]] const kernels::NoiseModel& model() const { return model_; }

    /// Adds the figures of the present model to those of `sums`.
    void add_to(NoiseRecord& sums) const;

private:
    using Spectrum = kernels::cpu::Spectrum;
    struct Probes;

    [[nodiscard]] float find_variances(std::span<const Spectrum> probes, Spectrum& variances) const;
    void learn();
    bool take_out(Probes& probes, const Spectrum& direction, const Spectrum& whitening, float noise, float least);

    kernels::CoarseLayout layout_;
    bool cleans_;
    /// Each is [probe]: in units of white noise; that less the median of its neighbours; and the root of its live
    /// share.
    Aligned<Spectrum> levels_, excesses_, roots_;
    Spectrum live_{};  ///< the probes in which a channel had data
    std::size_t added_ = 0, fresh_ = 0;
    std::int64_t quarter_ = 0;
    std::vector<Spectrum> directions_;  ///< where the search for each loud spectrum last ended
    kernels::NoiseModel model_;
    bool updated_ = false;
    float removed_ = 0, clipped_share_ = 0;
};

}  // namespace hd
