#include "pipeline/input/streams/observation_reader.hpp"

#include <algorithm>
#include <boost/crc.hpp>
#include <cstring>
#include <set>
#include <utility>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/dada.hpp"
#include "pipeline/input/files/sigproc.hpp"

namespace hd::stream {
namespace {

using input::refuse;
using namespace std::string_view_literals;

constexpr std::string_view sigproc_mark = "\x0c\0\0\0HEADER_START"sv;
constexpr std::size_t read_bytes = 128 << 10;
constexpr std::size_t most_header_bytes = 32 << 20;
constexpr double most_bytes_per_second = 16e9;

/// How many of the last `bytes` are the first of `mark`.
std::size_t begun(std::string_view bytes, std::string_view mark) {
    std::size_t count = std::min(bytes.size(), mark.size() - 1);
    while (count > 0 && !bytes.ends_with(mark.substr(0, count))) --count;
    return count;
}

/// The start of a DADA header, unless data could look like that.
std::string_view dada_mark(std::string_view header) {
    const std::string_view mark = header.substr(0, 12);
    return mark.size() == 12 && std::set(mark.begin(), mark.end()).size() > 4 ? mark : sigproc_mark;
}

}  // namespace

struct ObservationReader::Parsed {
    StreamHeader arrival;
    input::Doubts doubts;
    std::size_t size = 0;  ///< bytes
    std::size_t lead = 0;  ///< bytes of data before the first whole spectrum
};

ObservationReader::ObservationReader(std::string name, std::unique_ptr<ByteStream> stream, InputOptions options,
                                     double idle_s)
    : name_(std::move(name)), stream_(std::move(stream)), options_(options), idle_s_(idle_s), mark_(sigproc_mark) {}

double ObservationReader::silent_s() const {
    const Clock::time_point now = Clock::now();
    return std::chrono::duration<double>(now - std::min(waiting_since_.load(), now)).count();
}

/// Adds some bytes of the transfer to those held.
bool ObservationReader::receive(const std::stop_token& stop) {
    if (transfer_ended_) return false;
    if (begin_ > 0) std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
    buffer_.resize(std::max(buffer_.size(), end_ + read_bytes));
    waiting_since_ = std::min(waiting_since_.load(), Clock::now());
    while (!transfer_ended_ && !stop.stop_requested()) {
        transfer_ended_ = ended_ = true;  // in case it throws
        const auto [outcome, bytes] = stream_->read(std::span(buffer_).subspan(end_, read_bytes));
        reachable_ = outcome != ByteStream::Outcome::absent;
        ended_ = outcome == ByteStream::Outcome::ended || (bytes == 0 && idle_s_ > 0 && silent_s() >= idle_s_);
        transfer_ended_ = ended_ || outcome == ByteStream::Outcome::transfer_ended;
        if (bytes == 0) continue;
        end_ += bytes;
        waiting_since_ = Clock::time_point::max();
        return true;
    }
    return false;
}

bool ObservationReader::hold(std::size_t bytes, const std::stop_token& stop) {
    while (held().size() < bytes) {
        if (!receive(stop)) return false;
    }
    return true;
}

/// Makes sure of more data.
bool ObservationReader::extend(const std::stop_token& stop) {
    while (!at_header_) {
        const std::string_view rest = held().substr(sure_);
        const auto* found = static_cast<const char*>(::memmem(rest.data(), rest.size(), mark_.data(), mark_.size()));
        at_header_ = found != nullptr;
        const std::size_t data =
            at_header_ ? found - rest.data() : rest.size() - (transfer_ended_ ? 0 : begun(rest, mark_));
        sure_ += data;
        if (data > 0) return true;
        if (at_header_ || transfer_ended_ || (!receive(stop) && !transfer_ended_)) break;
    }
    return false;
}

std::size_t ObservationReader::read(std::span<char> out, const std::stop_token& stop) {
    if (sure_ == 0 && !extend(stop)) return 0;
    const std::size_t count = held().copy(out.data(), std::min(out.size(), sure_));
    use(count);
    return count;
}

bool ObservationReader::skip_to(std::int64_t position, const std::stop_token& stop) {
    while (sure_ > 0 || extend(stop)) {
        if (position_ >= position) return true;
        use(std::min<std::size_t>(sure_, position - position_));
    }
    return false;
}

void ObservationReader::use(std::size_t bytes) {
    begin_ += bytes;
    sure_ -= bytes;
    position_ += static_cast<std::int64_t>(bytes);
}

std::optional<ObservationReader::Parsed> ObservationReader::read_sigproc(const std::stop_token& stop) {
    mark_ = sigproc_mark;
    constexpr std::string_view last_key = "HEADER_END";
    // Parsing begins anew each time, so it waits until the header may be whole, or has doubled.
    for (std::size_t tried = 0, seen = 0;;) {
        const std::string_view bytes = held();
        if (bytes.size() >= 2 * tried || bytes.find(last_key, seen) != std::string_view::npos || transfer_ended_) {
            if (auto parsed = input::parse_sigproc(name_, bytes)) {
                return Parsed{.arrival = {std::move(parsed->header), parsed->packing, false, {}},
                              .doubts = parsed->doubts,
                              .size = static_cast<std::size_t>(parsed->size)};
            }
            if (transfer_ended_) return {};
            tried = bytes.size();
        }
        if (bytes.size() > most_header_bytes) refuse(name_, "the SIGPROC header has no end in {} bytes.", bytes.size());
        seen = bytes.size() - last_key.size();
        if (!receive(stop) && !transfer_ended_) return {};
    }
}

std::optional<ObservationReader::Parsed> ObservationReader::read_dada(const std::stop_token& stop) {
    if (!hold(input::usual_dada_bytes, stop) && !transfer_ended_) return {};
    const std::string_view start = held().substr(0, input::usual_dada_bytes);
    if (!input::is_dada(start)) {
        refuse(name_, "the stream begins '{}', which is no SIGPROC or DADA header. Send one before the data.",
               input::printable(start.substr(0, 16)));
    }
    mark_ = dada_mark(start);
    const auto size = static_cast<std::size_t>(input::dada_header_size(name_, start));
    if (!hold(size, stop)) return {};
    input::DadaHeader parsed = input::parse_dada(name_, held().substr(0, size));
    return Parsed{.arrival = {std::move(parsed.header), parsed.packing, parsed.interleaved, {}},
                  .doubts = parsed.doubts,
                  .size = size,
                  .lead = static_cast<std::size_t>(parsed.lead)};
}

std::optional<StreamHeader> ObservationReader::read_start(const std::stop_token& stop) {
    sure_ = 1;  // if it is refused, the next header is looked for from its second byte
    at_header_ = false;
    hold(sigproc_mark.size(), stop);
    std::optional<Parsed> parsed = input::is_sigproc(held()) ? read_sigproc(stop) : read_dada(stop);
    if (stop.stop_requested()) return {};
    if (!parsed) refuse(name_, "the stream ended at byte {} of its header. Send it again.", held().size());
    boost::crc_32_type checksum;
    checksum.process_bytes(held().data(), parsed->size);
    begin_ += parsed->size;
    position_ = -static_cast<std::int64_t>(parsed->lead);
    sure_ = 0;

    StreamHeader& arrival = parsed->arrival;
    Header& header = arrival.header;
    header.samples = endless;
    const std::int64_t octet = arrival.octet();
    const double octets_per_second = 1 / (8 * header.tsamp);
    if (const double rate = static_cast<double>(octet) * octets_per_second; rate > most_bytes_per_second) {
        refuse(name_, "the header promises {:.3g} bytes a second, and the limit is {:g}. Check its sample time.", rate,
               most_bytes_per_second);
    }
    // What the header leaves open is settled from the first spectra, which the search would wait for anyway.
    const auto octets = std::min<std::int64_t>(read_bytes / octet, static_cast<std::int64_t>(octets_per_second));
    const auto wanted = static_cast<std::size_t>(std::max<std::int64_t>(octets, 1) * octet);
    skip_to(0, stop);
    while (sure_ < wanted && extend(stop)) {
    }
    if (stop.stop_requested()) return {};
    std::string first(held().substr(0, std::min(sure_, wanted)));
    if (std::ssize(first) < octet) {
        refuse(name_, "the observation ended after {} bytes of data, which are too few to search.", first.size());
    }
    checksum.process_bytes(first.data(), first.size());
    arrival.fingerprint = fmt::format("{:08x}", checksum.checksum());
    const auto spectra = std::as_writable_bytes(std::span(first));
    if (arrival.interleaved) input::separate_products(spectra, header, arrival.packing);
    arrival.packing = input::settle_packing(header, arrival.packing, parsed->doubts, spectra, options_);
    return std::move(arrival);
}

std::optional<StreamHeader> ObservationReader::next(const std::stop_token& stop) {
    skip_to(std::numeric_limits<std::int64_t>::max() / 2, stop);
    while (!stop.stop_requested() && !hold(1, stop) && !ended_) transfer_ended_ = false;
    if (stop.stop_requested() || held().empty()) return {};
    return read_start(stop);
}

}  // namespace hd::stream
