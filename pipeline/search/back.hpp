#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pipeline/clean/ledger.hpp"
#include "pipeline/measure/measurer.hpp"
#include "pipeline/search/journal.hpp"
#include "pipeline/search/triage.hpp"
#include "pipeline/sift/sifter.hpp"

namespace hd {

/// Groups a search's hits as its settings ask. The calls are those of Grouper.
///
/// Where two pulses' sweeps cross, a sub-band cannot tell them apart. The methods that take whole connected stretches
/// would make one group of the two and lose the fainter, so for them the full band's hits are grouped by themselves.
class Grouping {
public:
    Grouping(const Plan& plan, Device device);

    void add(std::span<const Hit> hits);
    std::vector<Group> close(double complete_until);
    [[nodiscard]] double lag() const { return grouper_.lag(); }

private:
    const Band& band_;
    Grouper grouper_;
    std::optional<Grouper> sub_bands_;
};

Sifter make_sifter(const Plan& plan);

/// Counts a sifted candidate in `summary`, numbers it, and makes its times count from the start of the file.
void publish(Candidate& candidate, double start_s, Summary& summary);

/// Measures groups in the channels' pyramid during one pass over the data.
class Gauge {
public:
    /// `end` is that of the pyramid's samples at level 0.
    Gauge(const Plan& plan, Measurer& measurer, kernels::Backend& backend, const Pyramid& channels, std::int64_t end);

    [[nodiscard]] const Measurer& measurer() const { return measurer_; }
    void add(const Masks& masks) { coverage_.add(masks); }
    /// One measurement for each group, in their order.
    std::vector<Measurement> measure(std::span<const Group> groups);
    /// Takes the promise that no sweep still to be measured ends before this.
    void forget(double before_s);

private:
    const Plan& plan_;
    Measurer& measurer_;
    Coverage coverage_;
    Measurer::Data data_;
};

/// What the front hands to the back after each block.
struct Progress {
    Masks masks;
    std::vector<Hit> hits;
    double complete_until = 0;
};

/// The second half of one search: it groups hits, measures the groups, and sifts the events into candidates.
class Back {
public:
    /// `journal` may be null.
    Back(const Plan& plan, const Stretch& stretch, Device device, Gauge& gauge, Sink& sink, Journal* journal);

    void take(Progress progress);
    Summary finish();

private:
    void measure(double due, Entry& entry);
    [[nodiscard]] Summary so_far(std::int64_t samples) const;

    const Plan& plan_;
    Stretch stretch_;
    Gauge& gauge_;
    Sink& sink_;
    Journal* journal_;
    Ledger ledger_;
    Grouping grouper_;
    Triage triage_;
    Sifter sifter_;
    Summary summary_;
    std::int64_t events_ = 0;
    double group_s_ = 0, measure_s_ = 0, sift_s_ = 0;
};

}  // namespace hd
