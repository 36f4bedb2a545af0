# Threads, fibers, a fork, and extensions in C.
%w[digest json zlib].each { |name| require name }
digests = 4.times.map do |seed|
  Thread.new do
    rows = Enumerator.new { |out| 20_000.times { |i| out << { "i" => i, "text" => "x" * ((i + seed) % 300) } } }
    packed = Zlib.deflate(JSON.generate(Array.new(20_000) { rows.next }))
    Digest::SHA1.hexdigest(JSON.parse(Zlib.inflate(packed)).inspect)
  end
end
puts digests.map(&:value)
$stdout.flush
GC.start
exit Process.wait2(fork { exit Array.new(3) { "y" * 1_000_000 }.size })[1].exitstatus
