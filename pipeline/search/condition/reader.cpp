#include "pipeline/search/condition/reader.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>

#include "pipeline/search/condition/raw_spectra.hpp"

namespace hd {
namespace {

using kernels::divide_up;

constexpr int most_reading_threads = 12;
/// CPU kernels read this far past the last spectrum.
constexpr int padding = 64;

std::int64_t scales_per_row(const Plan& plan) { return std::int64_t{2} * plan.packing.summed * plan.channels; }

}  // namespace

Reader::Reader(const Plan& plan, const Sizes& sizes, int threads, Arena& arena)
    : plan_(plan), backend_(arena.backend()), piece_(sizes.piece), reads_ahead_(sizes.gpu && !sizes.stream) {
    const std::int64_t eight_spectra = plan.packing.bytes(8, plan.channels);
    const std::int64_t eights = (sizes.gpu ? std::int64_t{kernels::upload_bytes} : 1 << 19) / eight_spectra;
    portion_samples_ = static_cast<int>(std::clamp<std::int64_t>(8 * eights, 8, piece_));
    portion_bytes_ = plan.packing.bytes(portion_samples_, plan.channels);
    const auto portions =
        static_cast<int>(std::min<std::int64_t>(divide_up<std::int64_t>(sizes.longest, portion_samples_), 64));
    const int readers =
        std::min({std::max(reads_ahead_ ? threads * 3 / 4 : threads, 1), most_reading_threads, portions});
    pinned_threads_ = sizes.gpu ? readers : 0;
    uploaders_.resize(pinned_threads_);
    for (auto& uploader : uploaders_) {
        if (sizes.stream && backend_ != nullptr) uploader = backend_->uploader(portion_bytes_);
    }
    buffers_.resize(reads_ahead_ ? slots : 1);
    for (auto& buffer : buffers_)
        buffer = arena.take<std::uint8_t>(plan.packing.bytes(piece_, plan.channels) + padding);
    const int rows = plan.packing.row_samples > 0 ? piece_ / plan.packing.row_samples + 2 : 0;
    scales_ = arena.take<float>(rows * scales_per_row(plan));
    missing_ = arena.take<std::uint8_t>(piece_);
}

Reader::Piece Reader::piece_of(std::int64_t number) const {
    const bool preview = number < previews_;
    const std::int64_t first = start_ + (preview ? number : number - previews_) * piece_;
    return {first, static_cast<int>(std::min<std::int64_t>(piece_, (preview ? preview_end_ : stretch_->end) - first))};
}

int Reader::portions_of(const Piece& piece) const { return divide_up(piece.samples, portion_samples_); }

Reader::Portion Reader::portion(const Piece& piece, int index) const {
    const std::int64_t start = piece.first + std::int64_t{index} * portion_samples_;
    const std::int64_t end = std::min(start + portion_samples_, piece.first + piece.samples);
    const std::int64_t first = std::clamp(stretch_->first, start, end);
    return {first, static_cast<int>(end - first), plan_.packing.bytes(first - piece.first, plan_.channels)};
}

void Reader::start(const Stretch& stretch, std::int64_t preview_end) {
    stop();
    stretch_ = &stretch;
    start_ = stretch.first / plan_.chunk * plan_.chunk;
    preview_end_ = preview_end;
    previews_ = divide_up<std::int64_t>(preview_end - start_, piece_);
    pieces_ = previews_ + divide_up<std::int64_t>(stretch.end - start_, piece_);
    taken_ = reading_ = next_portion_ = 0;
    arrived_.fill(0);
    stopping_ = false;
    failure_ = nullptr;
    if (!reads_ahead_) return;
    for (auto& uploader : uploaders_) workers_.emplace_back([this, &uploader] { read_ahead(uploader); });
}

void Reader::stop() {
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
    }
    room_.notify_all();
    workers_.clear();
}

void Reader::send(std::unique_ptr<kernels::Uploader>& uploader, const Portion& share, std::uint8_t* piece) const {
    if (share.samples == 0) return;
    if (!uploader) uploader = backend_->uploader(portion_bytes_);
    stretch_->source->read(share.first, share.samples, uploader->buffer());
    uploader->send(piece + share.offset, plan_.packing.bytes(share.samples, plan_.channels));
}

void Reader::read_ahead(std::unique_ptr<kernels::Uploader>& uploader) try {
    std::unique_lock lock(mutex_);
    while (true) {
        room_.wait(lock, [&] {
            return stopping_ || reading_ == pieces_ || reading_ < std::max<std::int64_t>(taken_ - 1, 0) + slots;
        });
        if (stopping_ || reading_ == pieces_) return;
        const std::int64_t piece = reading_;
        const Portion share = portion(piece_of(piece), next_portion_);
        const int portions = portions_of(piece_of(piece));
        if (++next_portion_ == portions) {
            next_portion_ = 0;
            ++reading_;
        }
        lock.unlock();
        send(uploader, share, buffers_[piece % slots]);
        lock.lock();
        if (++arrived_[piece % slots] == portions) arrival_.notify_one();
    }
} catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    arrival_.notify_one();
}

kernels::Spectra Reader::next(std::int64_t first, std::int64_t end) {
    const Piece piece{first, static_cast<int>(std::min<std::int64_t>(piece_, end - first))};
    std::unique_lock lock(mutex_);
    const std::int64_t slot = taken_++ % std::ssize(buffers_);
    lock.unlock();
    room_.notify_all();
    std::uint8_t* buffer = buffers_[slot];
    kernels::Spectra spectra{.data = buffer,
                             .packing = plan_.packing,
                             .channels = plan_.channels,
                             .samples = piece.samples,
                             .chunk = plan_.chunk,
                             .skip = static_cast<int>(std::max<std::int64_t>(stretch_->first - first, 0)),
                             .scales = scales_,
                             .missing = missing_};
    if (plan_.packing.row_samples > 0) {
        read_scales(*stretch_->source, first, spectra, host_scales_);
        backend_->upload(scales_, host_scales_.data(), host_scales_.size() * sizeof(float));
    }
    if (uploaders_.empty()) {
        tbb::parallel_for(0, portions_of(piece), [&](int index) {
            const Portion share = portion(piece, index);
            if (share.samples == 0) return;
            stretch_->source->read(share.first, share.samples, reinterpret_cast<std::byte*>(buffer + share.offset));
        });
        return spectra;
    }
    if (!reads_ahead_) {
        tbb::parallel_for(0, std::min(pinned_threads_, portions_of(piece)), [&](int thread) {
            for (int index = thread; index < portions_of(piece); index += pinned_threads_) {
                send(uploaders_[thread], portion(piece, index), buffer);
            }
        });
        return spectra;
    }
    lock.lock();
    arrival_.wait(lock, [&] { return failure_ || arrived_[slot] == portions_of(piece); });
    if (failure_) std::rethrow_exception(failure_);
    arrived_[slot] = 0;
    return spectra;
}

}  // namespace hd
