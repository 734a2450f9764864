#include "pipeline/input/streams/observation_reader.hpp"

#include <algorithm>
#include <boost/crc.hpp>
#include <cstring>
#include <set>
#include <utility>

#include "pipeline/base/time/utc.hpp"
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
/// For which the end of an observation waits for another that continues it.
constexpr std::chrono::seconds join_wait(1);

/// Every byte passes through here, so it looks at two of the mark's bytes in a loop that vectorises.
std::size_t find_mark(std::string_view bytes, std::string_view mark) {
    constexpr std::size_t step = 128;
    const char front = mark.front();
    const char back = mark.back();
    std::size_t at = 0;
    for (; at + step + mark.size() <= bytes.size(); at += step) {
        const char* const fronts = bytes.data() + at;
        const char* const backs = fronts + mark.size() - 1;
        unsigned char any = 0;
        for (std::size_t i = 0; i < step; ++i)
            any |= static_cast<int>(fronts[i] == front) & static_cast<int>(backs[i] == back);
        if (any != 0 && bytes.substr(at, step + mark.size() - 1).find(mark) != std::string_view::npos) break;
    }
    return bytes.find(mark, at);
}

std::string checksum_of(std::string_view header, std::string_view data = {}) {
    boost::crc_32_type checksum;
    checksum.process_bytes(header.data(), header.size());
    checksum.process_bytes(data.data(), data.size());
    return fmt::format("{:08x}", checksum.checksum());
}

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
                                     SourceLimits limits, OnJoin on_join)
    : name_(std::move(name)),
      stream_(std::move(stream)),
      options_(options),
      limits_(limits),
      on_join_(std::move(on_join)),
      mark_(sigproc_mark) {}

double ObservationReader::silent_s() const {
    const Clock::time_point now = Clock::now();
    return std::chrono::duration<double>(now - std::min(waiting_since_.load(), now)).count();
}

bool ObservationReader::keeps_waiting(const std::stop_token& stop) const {
    return !stop.stop_requested() && Clock::now() < deadline_;
}

/// Waits for some bytes of the transfer.
std::size_t ObservationReader::fetch(std::span<char> out, const std::stop_token& stop) {
    if (transfer_ended_) return 0;
    waiting_since_ = std::min(waiting_since_.load(), Clock::now());
    while (!transfer_ended_ && keeps_waiting(stop)) {
        transfer_ended_ = ended_ = true;  // in case it throws
        const auto [outcome, bytes] = stream_->read(out);
        reachable_ = outcome != ByteStream::Outcome::absent;
        ended_ =
            outcome == ByteStream::Outcome::ended || (bytes == 0 && limits_.idle_s > 0 && silent_s() >= limits_.idle_s);
        transfer_ended_ = ended_ || outcome == ByteStream::Outcome::transfer_ended;
        if (bytes == 0) continue;
        waiting_since_ = Clock::time_point::max();
        return bytes;
    }
    return 0;
}

/// Adds some bytes of the transfer to those held.
bool ObservationReader::receive(const std::stop_token& stop) {
    if (begin_ > 0) std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
    buffer_.resize(std::max(buffer_.size(), end_ + read_bytes));
    const std::size_t count = fetch(std::span(buffer_).subspan(end_, read_bytes), stop);
    end_ += count;
    return count > 0;
}

bool ObservationReader::hold(std::size_t bytes, const std::stop_token& stop) {
    while (held().size() < bytes) {
        if (!receive(stop)) return false;
    }
    return true;
}

/// How many of `bytes` are surely data. Notes whether a header follows them.
std::size_t ObservationReader::data_before_mark(std::string_view bytes) {
    const std::size_t found = find_mark(bytes, mark_);
    at_header_ = found != std::string_view::npos;
    return at_header_ ? found : bytes.size() - (transfer_ended_ ? 0 : begun(bytes, mark_));
}

/// Makes sure of more data.
bool ObservationReader::extend(const std::stop_token& stop) {
    while (!at_header_) {
        const std::size_t data = data_before_mark(held().substr(sure_));
        sure_ += data;
        if (data > 0) return true;
        if (at_header_ || transfer_ended_ || (!receive(stop) && !transfer_ended_)) break;
    }
    return false;
}

/// While next to nothing is held, data go straight to `out`. What may be no data is taken back.
std::size_t ObservationReader::read_directly(std::span<char> out, const std::stop_token& stop) {
    if (sure_ > 0 || at_header_ || held().size() >= std::min(mark_.size(), out.size())) return 0;
    const std::size_t kept = held().copy(out.data(), out.size());
    const std::string_view bytes(out.data(), kept + fetch(out.subspan(kept), stop));
    const std::size_t data = data_before_mark(bytes);
    buffer_.resize(std::max(buffer_.size(), bytes.size() - data));
    begin_ = 0;
    end_ = bytes.substr(data).copy(buffer_.data(), buffer_.size());
    position_ += static_cast<std::int64_t>(data);
    return data;
}

std::size_t ObservationReader::read(std::span<char> out, const std::stop_token& stop) {
    if (const std::size_t count = read_directly(out, stop); count > 0) return count;
    while (sure_ == 0 && !extend(stop)) {
        if (!join_next(stop)) return 0;
    }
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

/// Leaves its bytes held.
std::optional<ObservationReader::Parsed> ObservationReader::read_header(const std::stop_token& stop) {
    hold(sigproc_mark.size(), stop);
    return input::is_sigproc(held()) ? read_sigproc(stop) : read_dada(stop);
}

std::optional<StreamHeader> ObservationReader::read_start(const std::stop_token& stop) {
    ++headers_;
    sure_ = 1;  // if it is refused, the next header is looked for from its second byte
    at_header_ = false;
    std::optional<Parsed> parsed = read_header(stop);
    if (stop.stop_requested()) return {};
    if (!parsed) refuse(name_, "the stream ended at byte {} of its header. Send it again.", held().size());
    const std::string header_bytes(held().substr(0, parsed->size));
    begin_ += parsed->size;
    position_ = -static_cast<std::int64_t>(parsed->lead);
    sure_ = 0;
    current_ = parsed->arrival;

    StreamHeader& arrival = parsed->arrival;
    Header& header = arrival.header;
    header.samples = endless;
    const std::int64_t octet = arrival.octet();
    const double octets_per_second = 1 / (8 * header.tsamp);
    const double rate = static_cast<double>(octet) * octets_per_second;
    if (rate > most_bytes_per_second) {
        refuse(name_, "the header promises {:.3g} bytes a second, and the limit is {:g}. Check its sample time.", rate,
               most_bytes_per_second);
    }
    stream_->expect(rate);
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
    arrival.fingerprint = checksum_of(header_bytes, first);
    arrival.header_checksum = checksum_of(header_bytes);
    const auto spectra = std::as_writable_bytes(std::span(first));
    if (arrival.interleaved) input::separate_products(spectra, header.channels(), arrival.packing);
    arrival.packing = input::settle_packing(header, arrival.packing, parsed->doubts, spectra, options_);
    return std::move(arrival);
}

/// At the end of an observation's data, waits for the first byte of another.
bool ObservationReader::await_header(const std::stop_token& stop) {
    at_header_ = true;
    while (keeps_waiting(stop) && !hold(1, stop) && !ended_) transfer_ended_ = false;
    return !stop.stop_requested() && !held().empty();
}

bool ObservationReader::continues(const Parsed& next) const {
    const auto set_up = [](const StreamHeader& s) {
        const Header& h = s.header;
        return std::tie(s.packing, s.interleaved, h.tsamp, h.freq_mhz, h.removed_dm, h.coherent_dm, h.beam,
                        h.source_name, h.ra_deg, h.dec_deg);
    };
    constexpr double mjd_error_s = 2e-6;
    const Header& header = current_.header;
    const std::int64_t bytes = position_ + static_cast<std::int64_t>(next.lead);
    const std::int64_t samples = 8 * bytes / current_.octet();
    const double gap_s =
        seconds_between(header.start, next.arrival.header.start) - static_cast<double>(samples) * header.tsamp;
    return set_up(next.arrival) == set_up(current_) && 8 * bytes % current_.octet() == 0 &&
           std::abs(gap_s) < std::max(header.tsamp / 2, mjd_error_s);
}

bool ObservationReader::join_next(const std::stop_token& stop) {
    if (is_last() || stop.stop_requested()) return false;
    std::optional<Parsed> next;
    deadline_ = Clock::now() + join_wait;
    try {
        if (await_header(stop)) next = read_header(stop);
    } catch (const InputError&) {
        if (held().empty()) throw;  // or else next() refuses this header in its turn
    }
    deadline_ = Clock::time_point::max();
    if (!next || !continues(*next)) return false;
    const std::int64_t bytes = position_ + static_cast<std::int64_t>(next->lead);
    if (on_join_) on_join_(checksum_of(held().substr(0, next->size)), 8 * bytes / current_.octet());
    stream_->expect(static_cast<double>(current_.octet()) / (8 * current_.header.tsamp));
    ++headers_;
    begin_ += next->size;
    at_header_ = false;
    return true;
}

std::optional<StreamHeader> ObservationReader::next(const std::stop_token& stop) {
    if (is_last()) return {};
    skip_to(std::numeric_limits<std::int64_t>::max() / 2, stop);
    return await_header(stop) ? read_start(stop) : std::nullopt;
}

}  // namespace hd::stream
