#include "pipeline/search/plan/batching.hpp"

#include <algorithm>

namespace hd {
namespace {

using kernels::Batches;

/// The windows of one batch, which grow as sums are added.
class OpenWindows {
public:
    /// The window that now holds the reads of `row` from offset `first` to `last`; negative if none can.
    int add(int row, int first, int last) {
        first &= ~7;
        for (int i = count_ - 1; i >= 0; --i) {
            Reach& reach = reaches_[i];
            if (reach.row != row) continue;
            const Reach joined{row, std::min(reach.first, first), std::max(reach.last, last)};
            if (joined.words() > Batches::window_words) continue;
            reach = joined;
            return i;
        }
        if (count_ == Batches::most_windows) return -1;
        reaches_[count_] = {row, first, last};
        return count_++;
    }

    [[nodiscard]] int size() const { return count_; }
    Batches::Window operator[](int i) const { return {reaches_[i].row, reaches_[i].first, reaches_[i].words()}; }

private:
    struct Reach {
        int row, first, last;

        [[nodiscard]] int words() const { return kernels::round_up(Batches::words + last - first, 8); }
    };

    std::array<Reach, Batches::most_windows> reaches_{};
    int count_ = 0;
};

}  // namespace

BatchPlan::BatchPlan(std::span<const Sum> wanted, std::span<const kernels::Term> terms) {
    const auto offset_of = [&](const Sum& sum, int j) { return terms[sum.row.first_term + j].offset + sum.row.lead; };
    sums.reserve(wanted.size());
    while (sums.size() < wanted.size()) {
        const std::size_t first = sums.size();
        OpenWindows open;
        while (sums.size() < std::min(wanted.size(), first + Batches::most_sums)) {
            const Sum& sum = wanted[sums.size()];
            Batches::Sum made{{}, sum.index, sum.row.lead, sum.row.extra, sum.row.terms, sum.row.gain};
            OpenWindows grown = open;
            int j = 0;
            for (; j < sum.row.terms; ++j) {
                const int offset = offset_of(sum, j);
                const int window =
                    grown.add(terms[sum.row.first_term + j].row, offset - sum.before, offset + sum.after);
                if (window < 0) break;
                made.at[j] = static_cast<std::uint16_t>(window);
            }
            if (j < sum.row.terms) break;
            open = grown;
            sums.push_back(made);
        }

        Batches::Batch& batch =
            batches.emplace_back(static_cast<int>(windows.size()), open.size(), static_cast<int>(first),
                                 static_cast<int>(sums.size() - first), 0, sums[first].lead);
        for (int i = 0; i < open.size(); ++i) windows.push_back(open[i]);
        for (std::size_t i = first; i < sums.size(); ++i) {
            Batches::Sum& made = sums[i];
            batch.lead = std::max(batch.lead, made.lead);
            batch.tail = std::min(batch.tail, std::max(made.lead - made.extra, 0));
            for (int j = 0; j < made.terms; ++j) {
                const int window = made.at[j];
                made.at[j] = static_cast<std::uint16_t>(window * Batches::window_words + offset_of(wanted[i], j) -
                                                        open[window].offset);
            }
        }
    }
}

BatchPlan BatchPlan::of_stage(std::span<const kernels::SumRow> rows, std::span<const kernels::Term> terms, bool last) {
    std::vector<Sum> wanted;
    wanted.reserve(rows.size());
    for (const kernels::SumRow& row : rows)
        wanted.push_back({.index = static_cast<int>(wanted.size()), .row = row, .after = last ? row.extra : 0});
    return {wanted, terms};
}

}  // namespace hd
