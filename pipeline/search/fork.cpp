#include "pipeline/search/fork.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <mutex>
#include <thread>

namespace hd {
namespace {

struct Shared {
    std::mutex mutex;  ///< guards all that follows
    std::array<std::int64_t, 2> released{};
    std::exception_ptr failure;  ///< the first
};

class Branch final : public Source {
public:
    Branch(const Source& stream, Shared& shared, int index) : stream_(stream), shared_(shared), index_(index) {}

    [[nodiscard]] const Header& header() const override { return stream_.header(); }
    [[nodiscard]] const Packing& packing() const override { return stream_.packing(); }
    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        stream_.read(first, count, out);
    }
    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override {
        stream_.read_scales(row, scale, offset);
    }
    [[nodiscard]] std::int64_t await(std::int64_t samples) const override {
        const std::int64_t come = stream_.await(samples);
        const std::scoped_lock lock(shared_.mutex);
        if (shared_.failure) std::rethrow_exception(shared_.failure);
        return come;
    }
    void release(std::int64_t before) const override {
        const std::scoped_lock lock(shared_.mutex);
        shared_.released.at(index_) = before;
        const std::int64_t both = std::ranges::min(shared_.released);
        if (both < endless) stream_.release(both);
    }

    void run(const std::function<void(const Source&)>& work) const {
        try {
            work(*this);
        } catch (...) {
            const std::scoped_lock lock(shared_.mutex);
            if (!shared_.failure) shared_.failure = std::current_exception();
        }
        release(endless);
    }

private:
    const Source& stream_;
    Shared& shared_;
    int index_;
};

}  // namespace

void fork_stream(const Source& stream, const std::function<void(const Source&)>& main,
                 const std::function<void(const Source&)>& side) {
    Shared shared;
    {
        const std::jthread aside([&] { Branch(stream, shared, 1).run(side); });
        Branch(stream, shared, 0).run(main);
    }
    if (shared.failure) std::rethrow_exception(shared.failure);
}

}  // namespace hd
