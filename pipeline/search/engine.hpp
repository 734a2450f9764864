#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hd/search.hpp"
#include "pipeline/search/condition/conditioner.hpp"
#include "pipeline/search/dedisperse/dedisperser.hpp"
#include "pipeline/search/measure/measurer.hpp"

namespace hd {

/// The stages of a search, with their memory. It can search any number of observations that fit its plan and sizes.
///
/// A block goes through four steps: from packed spectra to the pyramid and a model of its noise, and on to hits, to
/// groups and to candidates. Given threads, the four work on successive blocks of a file at once.
class Engine {
public:
    /// One device's queue for each step but grouping, which has its own.
    struct Queues {
        std::shared_ptr<kernels::Backend> conditioning, searching, measuring;
    };

    /// `plan` must outlive it. On an arena without a backend it serves only to count memory.
    Engine(const Plan& plan, const Sizes& sizes, int threads, Queues queues, Arena arena);

    /// `mask` is the user's. If groups are `given`, they are measured in place of a search for any, and the data are
    /// read no further than they need.
    Summary search(Stretch stretch, std::span<const MaskedRegion> mask, Device device, Sink& sink,
                   const std::vector<Group>* given = nullptr);

    [[nodiscard]] const Sizes& sizes() const { return sizes_; }
    [[nodiscard]] std::size_t arena_bytes() const { return arena_.used(); }
    [[nodiscard]] std::size_t scratch_bytes() const { return dedisperser_.scratch_bytes(); }
    /// A live beam's scratch is shared, and does not count.
    [[nodiscard]] std::size_t device_bytes() const { return arena_.used() + (sizes_.stream ? 0 : scratch_bytes()); }
    [[nodiscard]] std::int64_t host_bytes() const { return conditioner_.host_bytes() + host_.bytes(); }
    /// Spectra before the latest block that a measurement may read from the source.
    [[nodiscard]] std::int64_t source_history() const { return lengths_.source(); }

private:
    class Search;

    [[nodiscard]] Pyramid make_pyramid();

    const Plan& plan_;
    Sizes sizes_;
    Lengths lengths_{plan_, sizes_};
    Queues queues_;
    Arena arena_;
    Conditioner conditioner_;
    Cleaner cleaner_;
    Dedisperser dedisperser_;
    Measurer measurer_;
    Pyramid pyramid_;
    HostLevels host_;
};

}  // namespace hd
