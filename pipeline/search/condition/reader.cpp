#include "pipeline/search/condition/reader.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>

namespace hd {
namespace {

using kernels::divide_up;

constexpr int most_reading_threads = 12;
/// CPU kernels read this far past the last spectrum.
constexpr int padding = 64;

std::int64_t scales_per_row(const Plan& plan) { return std::int64_t{2} * plan.packing.summed * plan.channels; }

}  // namespace

Reader::Reader(const Plan& plan, const Sizes& sizes, int threads, Arena& arena)
    : plan_(plan), backend_(arena.backend()), piece_(sizes.piece), reads_ahead_(sizes.gpu && sizes.duty == Duty::file) {
    const std::int64_t eight_spectra = plan.packing.bytes(8, plan.channels);
    const std::int64_t eights = (sizes.gpu ? 2 << 20 : 1 << 19) / eight_spectra;
    parcel_samples_ = static_cast<int>(std::clamp<std::int64_t>(8 * eights, 8, piece_));
    parcel_bytes_ = plan.packing.bytes(parcel_samples_, plan.channels);
    const auto parcels =
        static_cast<int>(std::min<std::int64_t>(divide_up<std::int64_t>(sizes.longest, parcel_samples_), 64));
    pinned_threads_ = sizes.gpu ? 1 : 0;
    if (reads_ahead_) pinned_threads_ = std::min({std::max(threads * 3 / 4, 1), most_reading_threads, parcels});
    couriers_.resize(pinned_threads_);
    buffers_.resize(reads_ahead_ ? slots : 1);
    for (auto& buffer : buffers_)
        buffer = arena.take<std::uint8_t>(plan.packing.bytes(piece_, plan.channels) + padding);
    const int rows = plan.packing.row_samples > 0 ? piece_ / plan.packing.row_samples + 2 : 0;
    scales_ = arena.take<float>(rows * scales_per_row(plan));
    missing_ = arena.take<std::uint8_t>(piece_);
}

std::int64_t Reader::first_of(std::int64_t piece) const {
    return (piece < previews_ ? piece : piece - previews_) * piece_;
}

int Reader::samples_of(std::int64_t piece) const {
    return static_cast<int>(std::min<std::int64_t>(piece_, stretch_->samples - first_of(piece)));
}

int Reader::parcels_of(std::int64_t piece) const { return divide_up(samples_of(piece), parcel_samples_); }

Reader::Parcel Reader::parcel(std::int64_t piece, int index) const {
    const int skipped = index * parcel_samples_;
    return {stretch_->first + first_of(piece) + skipped, std::min(parcel_samples_, samples_of(piece) - skipped),
            index * parcel_bytes_};
}

void Reader::start(const Stretch& stretch, std::int64_t preview) {
    stop();
    stretch_ = &stretch;
    previews_ = divide_up<std::int64_t>(preview, piece_);
    pieces_ = previews_ + divide_up<std::int64_t>(stretch.samples, piece_);
    taken_ = reading_ = next_parcel_ = 0;
    arrived_.fill(0);
    stopping_ = false;
    failure_ = nullptr;
    if (!reads_ahead_) return;
    for (auto& courier : couriers_) workers_.emplace_back([this, &courier] { read_ahead(courier); });
}

void Reader::stop() {
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
    }
    room_.notify_all();
    workers_.clear();
}

void Reader::deliver(std::unique_ptr<kernels::Courier>& courier, const Parcel& share, std::uint8_t* piece) const {
    if (!courier) courier = backend_->courier(parcel_bytes_);
    stretch_->source->read(share.first, share.samples, courier->buffer());
    courier->deliver(piece + share.offset, plan_.packing.bytes(share.samples, plan_.channels));
}

void Reader::read_ahead(std::unique_ptr<kernels::Courier>& courier) try {
    std::unique_lock lock(mutex_);
    while (true) {
        room_.wait(lock, [&] {
            return stopping_ || reading_ == pieces_ || reading_ < std::max<std::int64_t>(taken_ - 1, 0) + slots;
        });
        if (stopping_ || reading_ == pieces_) return;
        const std::int64_t piece = reading_;
        const Parcel share = parcel(piece, next_parcel_);
        if (++next_parcel_ == parcels_of(piece)) {
            next_parcel_ = 0;
            ++reading_;
        }
        lock.unlock();
        deliver(courier, share, buffers_[piece % slots]);
        lock.lock();
        if (++arrived_[piece % slots] == parcels_of(piece)) arrival_.notify_one();
    }
} catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    arrival_.notify_one();
}

void Reader::load_scales(std::int64_t first, kernels::Spectra& spectra) {
    const int row_samples = plan_.packing.row_samples;
    spectra.scales = scales_;
    spectra.row_phase = static_cast<int>(first % row_samples);
    const int rows = divide_up(spectra.row_phase + spectra.samples, row_samples);
    const std::int64_t size = scales_per_row(plan_);
    host_scales_.resize(rows * size);
    tbb::parallel_for(0, rows, [&](int row) {
        const auto both = std::span(host_scales_).subspan(row * size, size);
        stretch_->source->read_scales(first / row_samples + row, both.first(size / 2), both.last(size / 2));
    });
    backend_->upload(scales_, host_scales_.data(), host_scales_.size() * sizeof(float));
}

kernels::Spectra Reader::next() {
    std::unique_lock lock(mutex_);
    const std::int64_t piece = taken_++;
    lock.unlock();
    room_.notify_all();
    std::uint8_t* buffer = buffers_[piece % std::ssize(buffers_)];
    kernels::Spectra spectra{.data = buffer,
                             .packing = plan_.packing,
                             .channels = plan_.channels,
                             .samples = samples_of(piece),
                             .chunk = plan_.chunk,
                             .missing = missing_};
    if (plan_.packing.row_samples > 0) load_scales(stretch_->first + first_of(piece), spectra);
    if (couriers_.empty()) {
        tbb::parallel_for(0, parcels_of(piece), [&](int index) {
            const Parcel share = parcel(piece, index);
            stretch_->source->read(share.first, share.samples, reinterpret_cast<std::byte*>(buffer + share.offset));
        });
        return spectra;
    }
    if (!reads_ahead_) {
        for (int index = 0; index < parcels_of(piece); ++index) deliver(couriers_[0], parcel(piece, index), buffer);
        return spectra;
    }
    lock.lock();
    arrival_.wait(lock, [&] { return failure_ || arrived_[piece % slots] == parcels_of(piece); });
    if (failure_) std::rethrow_exception(failure_);
    arrived_[piece % slots] = 0;
    return spectra;
}

}  // namespace hd
