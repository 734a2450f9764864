#pragma once

#include "hd/fit.hpp"
#include "pipeline/analysis/bursts/choose.hpp"
#include "pipeline/analysis/bursts/clusters.hpp"

namespace hd::bursts {

/// An observation's data, and what is known of them.
struct Data {
    const Source& source;
    std::span<const MaskedRegion> masks;
    const Timeline& candidates;
    int bits;                    ///< to which they were digitised
    double coherent_dm;          ///< removed within each channel
    std::optional<double> dm{};  ///< the source's
    double unit_jy = NAN;        ///< the flux that equals the noise of one sample of one channel
};

/// The fit of a cluster of candidates. Both arguments must outlive it.
class ClusterFit {
public:
    struct Burst {
        FittedBurst fitted;
        std::vector<std::size_t> components;  ///< of the model
    };

    ClusterFit(const Data& data, const Cluster& cluster);

    /// In time order. Each has a candidate, and each candidate is in one.
    [[nodiscard]] std::vector<Burst> bursts() const;
    [[nodiscard]] const ChosenModel& chosen() const { return *chosen_; }

    /// The normalised data that were fitted, and also `times`, along any DM.
    [[nodiscard]] Window read(double dm, Interval times) const;
    /// The times that some components take, with `widths` of each on either side, along a DM.
    [[nodiscard]] Interval times_of(std::span<const std::size_t> components, double dm, double widths) const;

private:
    [[nodiscard]] Model first_model(const Grid& grid) const;
    [[nodiscard]] Interval moved(Interval times, double dm) const;
    [[nodiscard]] bool is_baseline(std::size_t component) const;
    bool widen();
    [[nodiscard]] double saturated_share(std::span<const std::size_t> components) const;

    const Data& data_;
    const Cluster& cluster_;
    const Header& header_;
    double dm_;         ///< along which the next two are taken
    Interval signal_;   ///< left out when the noise is measured
    Interval allowed_;  ///< where components may lie
    std::optional<ChosenModel> chosen_;
    std::vector<std::size_t> pulses_;  ///< the components that are not part of the baseline
    std::vector<double> shortfall_;    ///< [bin of the chosen grid], if the digitiser cut the model off
};

}  // namespace hd::bursts
