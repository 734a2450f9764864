#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "hd/mask.hpp"
#include "hd/search.hpp"
#include "pipeline/search/clean/masks.hpp"
#include "pipeline/search/condition/stretch.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Accounts for what was not searched, in the file's own samples and channels.
class Ledger {
public:
    /// `stretch` must outlive it.
    Ledger(const Plan& plan, const Stretch& stretch);

    /// Takes the next stretch, and returns the regions that end in it.
    std::vector<MaskedRegion> add(const Masks& masks);
    /// The regions that have not ended, cut off at `samples`, which are those that it has been given.
    [[nodiscard]] std::vector<MaskedRegion> open(std::int64_t samples) const;
    /// Sets the time and bandwidth searched, of the first `samples`, which are those that it has been given.
    void sum_up(std::int64_t samples, Summary& summary) const;

private:
    void count(const Masks& masks);
    void change_mask(const RowMask* mask, std::int64_t sample, std::vector<MaskedRegion>& regions);
    void report(const Hole& hole, std::vector<MaskedRegion>& regions) const;

    const Plan& plan_;
    const Stretch& stretch_;
    std::shared_ptr<const RowMask> mask_;
    std::vector<std::int64_t> masked_since_;  ///< [channel]; negative while it counts
    std::vector<Hole> open_;                  ///< holes that reach the end of the last stretch, and may go on
    std::int64_t samples_searched_ = 0;       ///< spectra in which anything counted
    std::int64_t values_searched_ = 0;
};

}  // namespace hd
