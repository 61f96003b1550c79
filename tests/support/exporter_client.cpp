#include "support/exporter_client.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <numeric>
#include <sstream>
#include <stdexcept>

namespace bpfpmu::test {

Scrape::Scrape(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    std::istringstream in(line);
    Sample& sample = samples_.emplace_back();
    std::getline(in, sample.name, '{');
    for (std::string key; std::getline(in, key, '=');) {
      in >> std::quoted(sample.labels[key]);
      if (in.get() == '}') break;
    }
    if (!(in >> sample.value)) throw std::runtime_error("not a sample: " + line);
  }
}

std::vector<double> Scrape::values(const std::string& name, const LabelMap& labels) const {
  std::vector<double> found;
  for (const Sample& sample : samples_) {
    if (sample.name == name && std::ranges::includes(sample.labels, labels)) {
      found.push_back(sample.value);
    }
  }
  return found;
}

std::optional<double> Scrape::sum(const std::string& name, const LabelMap& labels) const {
  const std::vector<double> found = values(name, labels);
  if (found.empty()) return std::nullopt;
  return std::accumulate(found.begin(), found.end(), 0.0);
}

Fd connect_to(const std::string& address) {
  const auto port = static_cast<std::uint16_t>(std::stoi(address.substr(address.rfind(':') + 1)));
  const sockaddr_in peer{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 20};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0) {
    socket.reset();
  }
  return socket;
}

std::string http_exchange(const std::string& address, const std::string& request) {
  const Fd socket = connect_to(address);
  ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string reply;
  std::array<char, 65536> block{};
  for (ssize_t got = 0; (got = ::read(socket.get(), block.data(), block.size())) > 0;) {
    reply.append(block.data(), static_cast<std::size_t>(got));
  }
  return reply;
}

std::string http_get(const std::string& address, const std::string& path,
                     const std::string& headers) {
  // HTTP/1.0 has no chunks to take apart.
  std::string reply = http_exchange(address, "GET " + path + " HTTP/1.0\r\n" + headers + "\r\n");
  const std::size_t head = reply.find("\r\n\r\n");
  reply.erase(0, head == std::string::npos ? head : head + 4);
  return reply;
}

ServeProcess::ServeProcess(Words arguments, const std::function<void()>& before_exec) {
  arguments.insert(arguments.begin(),
                   {"serve", "--listen", "127.0.0.1:0", "--control-dir", folder_.path()});
  process_.emplace(bpfpmu_command(arguments), before_exec);
  const bool up = eventually([this] {
    const std::string log = process_->err();
    const std::size_t end = log.find("/metrics\n");
    if (end == std::string::npos) return false;
    const std::size_t start = log.rfind('/', end - 1) + 1;
    address_ = log.substr(start, end - start);
    return true;
  });
  if (!up) throw std::runtime_error("serve did not come up: " + process_->err());
}

Outcome ServeProcess::order(Words words) const {
  words.insert(words.end(), {"--control-dir", folder_.path()});
  return run_bpfpmu(words);
}

}  // namespace bpfpmu::test
