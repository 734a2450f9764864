#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "pipeline/search/condition/stretch.hpp"
#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Brings packed spectra to the device, a piece at a time.
///
/// For a GPU, threads read ahead through small pinned buffers, since pinning is slow. The CPU, and any search of a
/// stream, reads each piece when it is asked for, into one buffer.
class Reader {
public:
    Reader(const Plan& plan, const Sizes& sizes, int threads, Arena& arena);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { stop(); }

    /// Begins with the pieces up to `preview_end`, and then goes through the whole stretch, which must last until
    /// stop(). Pieces count from the start of the stretch's first chunk. A stream's piece must have been awaited.
    void start(const Stretch& stretch, std::int64_t preview_end);

    /// The next piece, which is [first, end) or the start of that; a stream's may be shorter than usual. The device
    /// must have finished with the one before. Throws what the source threw.
    kernels::Spectra next(std::int64_t first, std::int64_t end);
    /// After this the source is no longer used.
    void stop();

    [[nodiscard]] std::int64_t host_bytes() const { return pinned_threads_ * portion_bytes_; }

private:
    static constexpr int slots = 3;

    /// A share of a piece that one thread reads.
    struct Portion {
        std::int64_t first;  ///< in the source
        int samples;
        std::int64_t offset;  ///< bytes into the piece
    };

    struct Piece {
        std::int64_t first;
        int samples;
    };

    /// Of those that are read ahead.
    [[nodiscard]] Piece piece_of(std::int64_t number) const;
    [[nodiscard]] int portions_of(const Piece& piece) const;
    [[nodiscard]] Portion portion(const Piece& piece, int index) const;
    void send(std::unique_ptr<kernels::Uploader>& uploader, const Portion& share, std::uint8_t* piece) const;
    void read_ahead(std::unique_ptr<kernels::Uploader>& uploader);

    const Plan& plan_;
    kernels::Backend* backend_;
    int piece_;
    int portion_samples_;
    std::int64_t portion_bytes_;
    bool reads_ahead_;
    int pinned_threads_;
    std::vector<std::uint8_t*> buffers_;
    float* scales_;
    std::uint8_t* missing_;
    std::vector<float> host_scales_;
    std::vector<std::unique_ptr<kernels::Uploader>> uploaders_;

    const Stretch* stretch_ = nullptr;
    std::int64_t start_ = 0, preview_end_ = 0;  ///< samples
    std::int64_t previews_ = 0, pieces_ = 0;

    std::mutex mutex_;  ///< guards all that follows
    std::condition_variable room_, arrival_;
    std::int64_t taken_ = 0;            ///< pieces handed out; the last of them is still in use
    std::int64_t reading_ = 0;          ///< the piece whose portions are being shared out
    int next_portion_ = 0;              ///< of that piece
    std::array<int, slots> arrived_{};  ///< portions of the piece in each buffer
    bool stopping_ = false;
    std::exception_ptr failure_;
    std::vector<std::jthread> workers_;
};

}  // namespace hd
