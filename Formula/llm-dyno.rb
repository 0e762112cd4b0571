# This repository is its own tap. docs/installing.md has the two commands.
class LlmDyno < Formula
  desc "Dynamometer for local LLM inference"
  license "MIT"
  head "file://#{File.expand_path("..", __dir__)}", using: :git, branch: "main"

  depends_on "cli11" => :build
  depends_on "cmake" => :build
  depends_on "ninja" => :build
  depends_on "nlohmann-json" => :build
  depends_on "pkgconf" => :build
  depends_on "fmt"
  depends_on "hwloc"
  depends_on "openssl@3"
  depends_on "pcre2"
  depends_on "tomlplusplus"
  depends_on "utf8proc"

  uses_from_macos "curl", since: :sonoma
  uses_from_macos "sqlite"

  # A runtime's manifest holds the checksums of its files.
  skip_clean "lib/llm-dyno"

  resource "chart.js" do
    url "https://cdn.jsdelivr.net/npm/chart.js@3.9.1/dist/chart.min.js"
    sha256 "fbc45926e6b46845a0f905552a0e0b1331049bff1115ecf94dbe0904d895e710"
  end

  def install
    resource("chart.js").stage(buildpath)
    system "cmake", "-S", ".", "-B", "build", "-G", "Ninja",
           "-DDYNO_CHART_LIBRARY=#{buildpath}/chart.min.js", *std_cmake_args
    system "cmake", "--build", "build"
    system "cmake", "--install", "build"
  end

  test do
    ENV["LLM_DYNO_HOME"] = testpath
    output = shell_output("#{bin}/llm-dyno bench synthetic:SmolLM2-135M:Q8_0:layers=2 --backend cpu -p 8 -n 4 -r 1")
    assert_match "tg4", output
  end
end
