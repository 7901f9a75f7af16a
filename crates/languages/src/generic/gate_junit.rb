# Has minitest, RSpec and test-unit write JUnit XML. Ruby loads it first, through RUBYOPT, so it loads no library and
# defines none of their names: it waits until each framework has defined the class that sees every result.
module GateJunit
  REPORT = ENV["GATE_JUNIT"]
  OWNER = Process.pid
  @cases = []

  class << self
    # `tag` is "failure", "skipped" or nil.
    def add(group, name, file, tag = nil, message = "", backtrace = [])
      details = tag && %(<#{tag} message="#{escape(message)}">#{escape(Array(backtrace).first(40).join("\n"))}</#{tag}>)
      @cases << %(<testcase classname="#{escape(group)}" name="#{escape(name)}" file="#{escape(file)}">#{details}</testcase>\n)
    end

    # Only at a framework's own end, so a process that quits leaves no report. Rake may start several.
    def write
      return unless REPORT && Process.pid == OWNER

      File.binwrite("#{REPORT}.#{OWNER}.xml", "<testsuite>\n#{@cases.join}</testsuite>\n")
    end

    def escape(value)
      text = value.to_s.dup.force_encoding("UTF-8").scrub("?")[0, 4000]
      text.gsub(/\e\[[\d;]*m/, "").gsub(/[\x00-\x08\x0b-\x1f]/, "?").gsub(/[&<>"\n]/) { |mark| "&##{mark.ord};" }
    end

    # Tests may change the working folder, and `path` may be relative to the first.
    START = Dir.pwd

    def absolute(path)
      path && File.expand_path(path, START)
    end
  end

  module ForMinitest
    def record(result)
      failure = result.failure
      tag = failure && (result.skipped? ? "skipped" : "failure")
      group = result.respond_to?(:klass) ? result.klass : result.class.name
      file = result.source_location.first if result.respond_to?(:source_location)
      # A spec's name has its number in its group, which a new spec above it changes.
      name = result.name.to_s.sub(/\Atest_\d{4}_/, "")
      GateJunit.add(group, name, GateJunit.absolute(file), tag, failure&.message, failure&.backtrace)
      super
    end

    def report
      GateJunit.write
      super
    end
  end

  module ForRspec
    def example_finished(example)
      result = example.execution_result
      tag = { failed: "failure", pending: "skipped" }[result.status]
      error = result.exception
      message = error ? "#{error.class}: #{error.message.strip.gsub(/\n+\s*/, ' ')}" : result.pending_message
      # What RSpec makes up for an example without a description depends on how it goes.
      is_described = !example.metadata[:description_args].to_a.first.to_s.empty?
      name = is_described ? example.description : "example [#{example.metadata[:scoped_id]}]"
      file = GateJunit.absolute(example.metadata[:rerun_file_path])
      GateJunit.add(example.example_group.metadata[:full_description], name, file, tag, message, error&.backtrace)
      super
    end

    def notify_non_example_exception(error, description)
      GateJunit.add(description, "initializationError", nil, "failure", "#{error.class}: #{error.message}", error.backtrace)
      super
    end

    def finish
      GateJunit.write unless $!.is_a?(SystemExit)
      super
    end
  end

  module ForTestUnit
    def run(result, *, **)
      known = result.faults.size
      value = super
      faults = result.faults.drop(known).reject { |fault| fault.label == "Notification" }
      fault = faults.find { |each| %w[Failure Error].include?(each.label) }
      tag = fault ? "failure" : faults.first && "skipped"
      fault ||= faults.first
      file = method(method_name).source_location&.first
      GateJunit.add(self.class.name, local_name, GateJunit.absolute(file), tag, fault&.message, fault&.location)
      value
    end
  end

  module ForTestUnitsEnd
    def run
      super.tap { GateJunit.write }
    end
  end

  waiting = {
    "Minitest::CompositeReporter" => ForMinitest,
    "RSpec::Core::Reporter" => ForRspec,
    "Test::Unit::TestCase" => ForTestUnit,
    "Test::Unit::UI::TestRunnerMediator" => ForTestUnitsEnd
  }
  name_of = Module.instance_method(:name)
  TracePoint.new(:class) do |point|
    hook = waiting.delete(name_of.bind(point.self).call)
    point.self.prepend(hook) if hook
  end.enable
end
