#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "hd/records.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd {

/// An event that is no shadow, as the others see it.
struct Lender {
    /// `own_snr` is the S/N in each coarse channel that is the event's own.
    Lender(const Event& event, std::vector<float> own_snr);

    double time_s, dm;
    float reach_s;  ///< how far from its sweep it is felt
    std::vector<float> own;
    std::vector<float> raising;  ///< [coarse channel]: its share in the baselines after it; empty if it was rejected
};

/// What an event owes to others whose sweeps touch its own.
///
/// The others' templates overlap its own, one coarse channel at a time, by an amount that follows from their times, DMs
/// and widths. What they measured in each coarse channel then says how much of its signal there is theirs.
class Shadow {
public:
    /// `event` must outlive it.
    explicit Shadow(const Event& event);

    /// Whether the two come near each other in any channel.
    [[nodiscard]] bool touches(const Band& band, const Lender& lender) const;
    /// Takes note of how a lender raised the baseline.
    void add_baseline(const Band& band, const Lender& lender);
    /// Takes note of an event that touches it, and lends `own`, which is [coarse channel].
    void add(const Band& band, const Event& lender, std::span<const float> own);

    /// The S/N that is left in each coarse channel.
    [[nodiscard]] std::vector<float> own() const;
    /// The S/N that was lent in all.
    [[nodiscard]] float lent() const { return std::max(crossing() - raised_, 0.0F); }
    /// The S/N that is left for sure, allowing for errors in the lenders' shapes, which matter when they are bright.
    [[nodiscard]] float sure_snr() const;

private:
    [[nodiscard]] float crossing() const;

    const Event* event_;
    float reach_s_ = 0;
    std::vector<float> sensing_;  ///< [coarse channel]: how much of a raised baseline it feels
    /// The S/N that the event lost because earlier pulses raised the baseline. What a pulsar lends on average is thus
    /// already gone.
    float raised_ = 0;
    std::vector<float> lent_, doubt_;  ///< [coarse channel]; empty until a lender touches it. doubt_ is a variance
};

}  // namespace hd
